"""Run folders: their figures are right, damage is noticed and repaired, and format 1 carries on."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import polyprep
from polyprep import InputError
from polyprep.inputs.drawn_splits import id_keys
from polyprep.inputs.labels import TEST, TRAIN, UNUSED, VALID, LabelInfo
from polyprep.inputs.streams import Split
from polyprep.models.learning.evaluation import evaluate
from polyprep.models.learning.metrics import Scorer
from polyprep.runs.files import EVALUATION
from polyprep.runs.models import Fitted
from polyprep.runs.reader import RunFolder, open_run
from polyprep.runs.records import RunRecord
from training_inputs import QUICK, Interrupt, saved

FIXTURES = Path(__file__).parents[1] / "fixtures"


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) * 2 // 3] ^= 1
    path.write_bytes(data)


def read_everything(run):
    polyprep.predict(run)
    polyprep.report(run, out="report.html")
    open_run(run).blueprint()


def test_a_run_reports_every_metric_and_remembers_its_split():
    rng, info = np.random.default_rng(0), LabelInfo("binary", classes=("fraud", "ok"))
    actual = rng.random(300) < 0.15
    score = np.float32(1 / (1 + np.exp(3 - 2 * actual - rng.standard_normal(300)))).round(2)
    labels, scores = np.float32(~actual)[:, None], np.stack([score, 1 - score], axis=1)
    split = Split(*np.split(np.arange(300), [40, 170]))
    ids = np.array([f"n{row}" for row in range(300)], object)
    fitted = Fitted(files={}, valid_scores=scores[split.valid], test_scores=scores[split.test])
    outcome, kept = evaluate(fitted, Scorer.of(labels, info, None), labels, split, [ids])
    names = {"command": "train", "model": "mlp", "name": "fraud", "settings": {}, "inputs": {}}
    decisions = {"top_k": "130,500"}
    record = RunRecord(**names, decisions=decisions, labels=info, metric="roc-auc", seeds=[0])
    run = RunFolder(Path("run"), record, {"format": 3})
    run.seed(0).finish(fitted, outcome | {"seed": 0}, {EVALUATION: kept})
    result, actual, score = run.result(), actual[split.test], score[split.test]
    expected = {
        "roc-auc": metrics.roc_auc_score(actual, score),
        "average-precision": metrics.average_precision_score(actual, score),
        "accuracy": metrics.accuracy_score(actual, score >= 0.5),
        "f1": metrics.f1_score(actual, score >= 0.5),
        "precision@threshold": metrics.precision_score(actual, score >= result.threshold),
        "recall@threshold": metrics.recall_score(actual, score >= result.threshold),
        "f1@threshold": metrics.f1_score(actual, score >= result.threshold),
        "precision@130": actual.mean(),
        "recall@130": 1,
    }
    assert {name: x["test"] for name, x in result.metrics.items()} == pytest.approx(expected)
    assert result.positive == "fraud"
    roles = run.seed(0).evaluation().roles(id_keys(np.array(["n170", "x", "n39", "n40"])))
    assert roles.tolist() == [TEST, UNUSED, TRAIN, VALID]


@pytest.mark.parametrize("model", ["mlp", "trees"])
def test_a_flipped_bit_in_any_file_is_named_and_overwrite_mends_it(store_of_all, model):
    options = {"store": store_of_all, "model": model, "epochs": 2, "out": "run"}
    options["views"] = "features,labels/edges"
    whole = saved(polyprep.train(**options))
    files = [path for path in Path("run").rglob("*.*") if path.name != "run.lock"]
    assert len(files) == 9
    for path in files:
        flip_a_bit(path)
        with pytest.raises(InputError, match=f"{path.name} is damaged"):
            read_everything("run")
        polyprep.train(overwrite=True, **options)
        assert saved("run") == whole


def test_a_damaged_checkpoint_costs_only_its_epochs(store):
    with pytest.raises(KeyboardInterrupt):
        polyprep.train(store=store, out="cut", progress=Interrupt("seed 0", 2), **QUICK)
    flip_a_bit(Path("cut/seed-0/checkpoint.safetensors"))
    with pytest.warns(UserWarning, match="starts again"):
        polyprep.train(store=store, out="cut", **QUICK)
    assert saved("cut") == saved(polyprep.train(store=store, **QUICK))


@pytest.mark.parametrize("model", ["mlp", "trees", "blend"])
def test_a_run_of_format_2_still_predicts_the_same(model):
    run, store = FIXTURES / "run-format-2" / model, FIXTURES / "format-2/store.zarr"
    found = polyprep.predict(run, store=store).to_pandas()
    pd.testing.assert_frame_equal(found, pd.read_csv(f"{run}.csv"), check_dtype=False, atol=1e-5)
    assert set(open_run(run).blueprint().views) == set(polyprep.open_store(store).views)


@pytest.mark.parametrize("model", ["mlp", "trees", "blend"])
def test_a_run_of_format_2_carries_on_with_the_defaults_that_it_began_with(model):
    shutil.copytree(FIXTURES / "run-format-2" / model, "run")
    before, settings = saved("run"), open_run("run").record.settings
    given = {name: settings[name] for name in ("epochs", "hidden", "leaf_rows") if name in settings}
    options = {"store": FIXTURES / "format-2/store.zarr", "model": model, "out": "run"} | given
    for runs in 1, 2:
        assert len(polyprep.train(runs=runs, **options).runs) == runs
    assert saved("run").items() > before.items()
    assert open_run("run").record.settings == settings
    with pytest.raises(InputError, match="--epochs was"):
        polyprep.train(**options | {"epochs": None})


@pytest.mark.parametrize(
    ("name", "store"), [("blend", "run-format-3/store.zarr"), ("dated", "format-2-dated.zarr")]
)
def test_a_run_of_format_3_still_predicts_the_same(name, store):
    run = FIXTURES / "run-format-3" / name
    found = polyprep.predict(run, store=FIXTURES / store, with_splits=True).to_pandas()
    expected = pd.read_csv(f"{run}.csv")
    pd.testing.assert_frame_equal(
        *(t.filter(like="score") for t in (found, expected)), check_dtype=False, atol=1e-5
    )
    assert found["split"].tolist() == expected["split"].tolist()


@pytest.fixture
def old():
    """A run of format 1, and the options that trained it."""
    shutil.copytree(FIXTURES / "run-format-1/filter", "run")
    store = FIXTURES / "format-1/store.zarr"
    return {"store": store, "basis": "favard", "epochs": 5, "hidden": 4, "learning_rate": 0.05}


def test_a_run_of_format_1_gains_a_seed_and_checksums(old):
    before, model = open_run("run").result(), Path("run/seed-0/model.safetensors").read_bytes()
    assert Path(polyprep.report("run").out).stat().st_size
    with pytest.raises(InputError, match="format 1"):
        open_run("run").blueprint()
    assert polyprep.train(out="run", runs=2, **old).runs[0] == before.runs[0]
    assert Path("run/seed-0/model.safetensors").read_bytes() == model
    assert list(open_run("run").blueprint().views) == ["features"]
    assert polyprep.predict("run", seed=0).rows == 36
    flip_a_bit(Path("run/seed-0/model.safetensors"))
    with pytest.raises(InputError, match="fails its checksum"):
        polyprep.predict("run")


@pytest.mark.parametrize("name", ["model", "filter"])
def test_a_seed_of_format_1_that_lacks_a_file_is_trained_again(old, name):
    Path(f"run/seed-0/{name}.safetensors").unlink()
    polyprep.train(out="run", overwrite=True, **old)
    assert polyprep.predict("run").rows == 36


def test_cut_epochs_in_a_run_of_format_1_are_named(old):
    epochs = Path("run/seed-0/epochs.csv")
    epochs.write_bytes(epochs.read_bytes()[:90])
    with pytest.raises(InputError, match=r"epochs\.csv is damaged"):
        polyprep.report("run")
    assert polyprep.train(out="run", overwrite=True, **old).runs[0].epochs == 5
