"""Training on label views: always those of the run's own training rows, and with no leak."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import polyprep
from polyprep import InputError
from polyprep.core.events import quiet
from polyprep.inputs.streams import Split
from polyprep.models.setup import Setup
from polyprep.runs.models import ModelFolder
from polyprep.runs.reader import open_run
from polyprep.settings.train import TrainSettings
from training_inputs import QUICK, Graph, scores_of

PARTS = {"train": np.arange(400, 900), "valid": np.arange(200), "test": np.arange(200, 400)}


@pytest.mark.parametrize(
    "options",
    [{"runs": 2, "split": "random"}, {"seed": 5}, {"splits": PARTS}, {"split": "balanced"}],
    ids=["random", "seed", "splits", "balanced"],
)
def test_each_split_gets_the_views_of_its_own_training_labels(graph, store_of_all, options):
    setup = Setup(TrainSettings.load(store=store_of_all, **options), quiet)
    linked = graph.p.toarray() > 0
    for seed in setup.seeds:
        data = setup.seed_data(seed, Path("cache"))
        known = np.eye(3)[graph.labels] * np.isin(np.arange(900), data.split.train)[:, None]
        expected = linked @ known / linked.sum(1, keepdims=True)
        np.testing.assert_allclose(
            data.store.view("labels/edges").read()[:, 0], expected, atol=1e-6
        )


def test_no_view_of_a_seed_depends_on_the_stores_own_training_labels(graph, store_of_all, tmp_path):
    other = replace(graph, labels=np.arange(900) // 300).precompute(
        tmp_path, signals="labels", paths=1
    )
    given, found = {"labels": graph.labels, "splits": PARTS, "views": "labels*"}, []
    for store in store_of_all, other:
        setup = Setup(TrainSettings.load(store=store, **given), quiet)
        data = setup.seed_data(0, Path(f"cache{len(found)}"))
        found.append({name: data.store.view(name).read() for name in setup.views})
    assert "labels:far" in found[0]
    np.testing.assert_equal(*found)


@pytest.mark.parametrize("model", ["mlp", "trees"])
def test_predict_reads_the_views_that_training_read(graph, store_of_all, model):
    # Names that sort in another order, and classes that follow the graph only loosely.
    noisy = np.where(np.arange(900) % 7 < 3, np.arange(900) // 7 % 4, graph.labels)
    names = np.array(["d", "c", "b", "a"])[noisy]
    options = {"store": store_of_all, "views": "labels*", "model": model, "epochs": 4}
    result = polyprep.train(labels=names, splits=PARTS, **options)
    right = polyprep.predict(result).to_pandas()["prediction"] == names
    assert result.test == pytest.approx(right[PARTS["test"]].mean())
    assert result.test > 0.5
    names[PARTS["test"]] = "a"
    blind = polyprep.train(labels=names, splits=PARTS, **options)
    np.testing.assert_array_equal(*(scores_of(polyprep.predict(run)) for run in (result, blind)))


def test_a_cleaned_store_serves_its_own_split_and_refuses_another(graph, tmp_path):
    store = graph.precompute(tmp_path, signals="labels", paths=1)
    other = polyprep.train(store=store, split="random", **QUICK)
    polyprep.clean(store)
    assert polyprep.train(store=store, out="run", **QUICK).test > 0.9
    assert polyprep.predict(other).rows == 900
    with pytest.raises(InputError, match=r"other training labels.*cleaned"):
        polyprep.train(store=store, out="run", overwrite=True, seed=3, **QUICK)
    assert open_run("run").result().test > 0.9


@pytest.fixture(scope="module")
def hubs_with_shuffled_labels(tmp_path_factory):
    rng, nodes = np.random.default_rng(0), 6000
    spokes = np.stack([np.arange(4, nodes), np.arange(4, nodes) % 4])
    edges = np.hstack([spokes, rng.integers(0, nodes, (2, nodes // 2))])
    graph = Graph(edges, rng.standard_normal((nodes, 2), np.float32), rng.integers(0, 2, nodes))
    return graph.precompute(tmp_path_factory.mktemp("hubs"), signals="features,degree,labels")


@pytest.mark.parametrize("model", ["mlp", "trees", "blend"])
def test_shuffled_labels_score_at_chance_on_training_rows_that_were_not_fitted(
    hubs_with_shuffled_labels, model
):
    options = {"store": hubs_with_shuffled_labels, "model": model, "epochs": 6, "order": 1}
    setup = Setup(TrainSettings.load(**options), quiet)
    data = setup.seed_data(0, Path("cache"))
    # All three parts gave their labels to the views, so a leak would also win the validation.
    shuffled = np.random.default_rng(1).permutation(data.split.train)
    split = Split(*map(np.sort, np.split(shuffled, [1700, 2100])))
    fitted = setup.trainer.fit(replace(data, split=split, folder=ModelFolder(Path("model"))))
    found = roc_auc_score(setup.examples.labels[split.test], fitted.test_scores[:, 1])
    assert found == pytest.approx(0.5, abs=0.045)  # three standard errors
