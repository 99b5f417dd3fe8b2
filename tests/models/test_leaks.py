"""With labels that are coin flips, every route from tables to a test score gives chance."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import polyprep
from dated_inputs import DAY, account_rows, dated_store, frame, payments
from polyprep import InputError
from polyprep.runs.reader import open_run

NODES = 1500
EAGER = {"epochs": 8, "hidden": 64, "batch_size": 128, "dropout": 0, "input_dropout": 0}


@pytest.fixture(scope="module")
def tables():
    """Wide noise, by which a model can tell the rows apart, on a sparse graph with a few hubs."""
    rng = np.random.default_rng(7)
    nodes = pd.DataFrame(rng.standard_normal((NODES, 40))).add_prefix("x").assign(id=range(NODES))
    ends = rng.integers(0, NODES, (2, 2 * NODES))
    ends[1, ::4] %= 5
    labels = pd.DataFrame({"id": range(NODES), "label": rng.integers(0, 2, NODES)})
    edges = pd.DataFrame(ends.T, columns=["source", "target"])
    return {"edges": edges, "features": nodes, "labels": labels}


@pytest.fixture(scope="module")
def coins(tables, tmp_path_factory):
    store = tmp_path_factory.mktemp("coins") / "coins.zarr"
    return polyprep.precompute(**tables, signals="features,labels", order=2, store=store).store


def assert_chance(auc, rows):
    """Within 3.5 standard errors, for two classes of like size."""
    assert abs(auc - 0.5) < 3.5 / (3 * rows) ** 0.5


def assert_test_rows_score_at_chance(run, tables, **options):
    found = polyprep.predict(run, with_splits=True, **options).to_pandas()
    found = found.assign(id=pd.to_numeric(found["id"], errors="coerce")).merge(tables["labels"])
    for column in found.filter(like="split"):
        test = found[found[column] == "test"]
        assert_chance(roc_auc_score(test["label"], test["score_1"]), len(test))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"seed": 3, "model": "trees"},
        {"split": "random", "runs": 3, "views": "features"},
        {"split": "balanced", "model": "spreading"},
        {"seed": 1, "views": "labels*", "self_training": 2},
        {"seed": 2, "model": "blend", "self_training": 1},
    ],
    ids=str,
)
def test_training_and_predicting(tables, coins, options):
    eager = EAGER if options.get("model", "mlp") in ("mlp", "blend") else {}
    result = polyprep.train(store=coins, **eager, **options)
    assert_chance(result.test, NODES // 5)
    assert_test_rows_score_at_chance(result, tables)


def test_next_weeks_store_whose_ids_have_become_text(tables, coins):
    run = polyprep.train(store=coins, seed=4, **EAGER)
    nodes = tables["features"]
    nodes = pd.concat([nodes, nodes[:1].assign(id="A17")]).astype({"id": str})
    later = polyprep.precompute(like=run, **tables | {"features": nodes}, store="later.zarr").store
    assert_test_rows_score_at_chance(run, tables, store=later)


def test_a_second_round_keeps_the_split_of_the_first(tables, coins):
    run = polyprep.train(store=coins, seed=5, views="features", **EAGER)
    polyprep.export(coins, run=run, hidden_layer=True, out="hidden.parquet")
    second = polyprep.precompute(**tables | {"features": "hidden.parquet"}, order=1, store="2.zarr")
    assert_chance(polyprep.train(store=second.store, **EAGER).test, NODES // 5)
    with pytest.raises(InputError, match="earlier model's hidden layer"):
        polyprep.train(store=second.store, split="random")


def test_labels_that_are_averaged_over_shared_values(tables):
    rng = np.random.default_rng(1)
    shared = {"shop": rng.integers(0, NODES // 3, NODES), "city": rng.zipf(2, NODES) % 50}
    table = tables["labels"].assign(**shared)
    store = polyprep.precompute(features=table, links="shop,city").store
    assert_chance(polyprep.train(store=store, model="trees", seed=1).test, NODES // 5)


@pytest.fixture(scope="module")
def dated(tmp_path_factory):
    """Each positive row is followed by a chargeback, at its own moment or later."""
    rng, folder = np.random.default_rng(2), tmp_path_factory.mktemp("dated")
    rows = account_rows(count=NODES, accounts=300)
    bad = rows[rows["label"] == 1]
    later = bad["at"] + DAY * rng.integers(0, 3, len(bad))
    back = pd.DataFrame(
        {"source": bad["id"], "target": 0, "at": later, "amount": -1e6, "late": True}
    )
    edges = pd.concat([payments(count=3000, accounts=300), back])
    return dated_store(folder / "s.zarr", edges, rows, label_delay=0), edges, rows


@pytest.mark.parametrize(
    "options", [{"model": "blend"}, {"model": "trees", "split": "random"}], ids=str
)
def test_dated_rows(dated, options):
    assert_chance(polyprep.train(store=dated[0], epochs=5, **options).test, NODES // 6)


def test_dated_rows_are_split_by_time_and_the_test_period_shapes_nothing(dated):
    store, edges, rows = dated
    train, valid, test = (
        store.row_times[polyprep.StoreDataset(store, part).rows]
        for part in ("train", "valid", "test")
    )
    assert train.max() < valid.min() <= valid.max() < test.min()
    start = pd.Timestamp(test.min(), unit="s")
    edges = edges.assign(amount=edges["amount"] * np.where(edges["at"] < start, 1, 1e3))
    other = dated_store("other.zarr", edges, rows, label_delay=0)
    runs = [open_run(polyprep.train(store=each, epochs=3)) for each in (store, other)]
    np.testing.assert_equal(*(run.seed(0).arrays() for run in runs))
    assert runs[0].result().test != runs[1].result().test
    with pytest.raises(InputError, match="later than the training period"):
        polyprep.train(store=store, self_training=1)


def test_the_mlp_learns_from_ordinary_amounts_beside_huge_ones():
    edges = payments(count=3000, accounts=300)
    edges["amount"] = np.where(edges.index % 50, edges["amount"], 1e9)
    store = dated_store("s.zarr", edges, account_rows(count=NODES, accounts=300))
    last = frame(store, "history/edges")["last amount"].to_numpy()
    labels = pd.DataFrame(store.row_keys()).rename(columns={"time": "at"}).assign(label=last > 20)
    result = polyprep.train(store=store, labels=labels, views="history/edges", epochs=30)
    assert result.test > 0.97


@pytest.fixture(scope="module", params=["float32", "float16"])
def copies(tables, tmp_path_factory, request):
    """A store whose features hold several targets, under other names and in other forms."""
    rng, store = np.random.default_rng(0), tmp_path_factory.mktemp("copies") / "s.zarr"
    targets = {
        "lost": np.arange(NODES) % 97 == 0,
        "plan": rng.choice(["a", "b", "c"], NODES),
        "spend": rng.lognormal(size=NODES),
    }
    nodes = tables["features"][["id", "x0"]].assign(kept=~targets["lost"], tier=targets["plan"])
    nodes = nodes.assign(scaled=5 - np.log(targets["spend"]))
    given = {"edges": tables["edges"], "features": nodes, "categorical": "tier", "order": 1}
    return polyprep.precompute(**given, dtype=request.param, store=store).store, nodes, targets


@pytest.mark.parametrize(
    ("target", "shown"), [("lost", "kept"), ("plan", "tier="), ("spend", "scaled")]
)
def test_a_label_that_is_also_a_feature_is_refused_under_any_name(copies, target, shown):
    store, _, targets = copies
    with pytest.raises(InputError, match=rf"is also a feature of .* \({shown}"):
        polyprep.train(store=store, labels=pd.DataFrame({"id": range(NODES), "y": targets[target]}))


def test_a_feature_that_only_predicts_well_is_not_refused(copies):
    store, nodes, targets = copies
    one_class = np.where(targets["plan"] == "a", 0, 1 + np.arange(NODES) % 2)
    for labels in one_class, nodes["x0"].to_numpy() + np.arange(NODES) % 3 / 50:
        assert polyprep.train(store=store, labels=labels, epochs=1).runs[0].epochs == 1
