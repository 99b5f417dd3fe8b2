import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import polyprep
from polyprep import InputError
from polyprep.settings.precompute import PrecomputeSettings
from polyprep.settings.train import TrainSettings
from training_inputs import QUICK, Interrupt

CONFIGS = Path(__file__).parents[2] / "configs"


def trials(name):
    return json.loads(Path(f"{name}.trials.json").read_text())["trials"]


def test_a_resumed_search_ends_alike_and_its_config_trains_to_its_score(store, cli):
    options = QUICK | {"store": store, "split": "balanced", "seed": 3, "trials": 9, "threads": 1}
    whole = polyprep.tune(out="whole.toml", **options)
    with pytest.raises(KeyboardInterrupt):
        polyprep.tune(out="cut.toml", progress=Interrupt("tune", 7), **options)
    assert len(trials("cut")) == 7
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    assert json.loads(cli("tune", *flags, "--out=cut.toml", "--json").stdout)["trials"] == 9
    assert trials("cut") == trials("whole")
    assert len({trial["settings"]["basis"] for trial in trials("cut")}) > 2
    assert whole.valid == max(trial["valid"] for trial in trials("cut"))
    assert whole.settings["hidden"] == QUICK["hidden"]
    assert polyprep.train(config="cut.toml", threads=1).valid == whole.valid


def test_a_search_minimises_an_error_and_never_looks_at_test_labels(graph, store):
    np.savez("s.npz", train=np.arange(500), valid=np.arange(500, 700), test=np.arange(700, 900))
    amounts = (graph.p @ graph.features)[:, 0]
    options = QUICK | {"store": store, "splits": "s.npz", "trials": 3}
    result = polyprep.tune(labels=amounts, out="a.toml", **options)
    polyprep.tune(labels=np.where(np.arange(900) < 700, amounts, 9), out="b.toml", **options)
    assert trials("a") == trials("b")
    assert result.valid == min(trial["valid"] for trial in trials("a"))


def test_the_config_of_a_named_set_also_says_how_to_precompute_it():
    dataset = "generated:nodes=300,edges=900,channels=4"
    store = polyprep.precompute(dataset=dataset, order=2, self_loops=True).store
    config = polyprep.tune(store=store, trials=1, **QUICK).config
    made = PrecomputeSettings.load(config)
    assert made.dataset.startswith(dataset)
    assert (made.order, made.self_loops, made.transform) == (2, True, "none")


@pytest.mark.parametrize("model", ["mlp", "trees"])
def test_the_config_of_a_store_without_hops_keeps_the_graphs_views(model):
    rng = np.random.default_rng(0)
    director = rng.integers(12, size=200)
    films = pd.DataFrame({"x": rng.normal(size=200), "director": director, "label": director / 7})
    store = polyprep.precompute(features=films, links="director", store="s.zarr")
    found = polyprep.tune(store=store, model=model, trials=1, epochs=5, threads=1)
    assert polyprep.train(config=found.config, threads=1).valid == found.valid


def test_a_file_that_is_not_this_searchs_is_kept(store):
    Path("mine.toml").write_text("# mine")
    with pytest.raises(InputError, match="--overwrite"):
        polyprep.tune(store=store, out="mine.toml", trials=1, **QUICK)
    assert Path("mine.toml").read_text() == "# mine"


@pytest.mark.parametrize("config", sorted(CONFIGS.glob("*.toml")), ids=lambda path: path.stem)
def test_each_config_precomputes_what_it_trains_on(config):
    made, trained = PrecomputeSettings.load(config), TrainSettings.load(config)
    assert made.dataset == trained.dataset == config.stem
    assert (trained.order or 0) <= made.order
