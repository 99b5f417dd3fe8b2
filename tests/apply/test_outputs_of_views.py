"""Export and report, for stores and runs with several views."""

from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polyprep
from account_inputs import BRIEFLY
from graph_reference import operator
from polyprep import InputError


def test_a_flat_table_names_each_value_and_has_the_labels(accounts, views_store):
    picked, table = [7, 30, 599], accounts.table
    options = {"flat": True, "with_labels": True, "nodes": accounts.ids[picked]}
    result = polyprep.export(views_store, out="t.parquet", **options)
    found = pd.read_parquet("t.parquet")
    assert list(found) == ["id", "label", "split", *result.columns]
    assert (
        found.iloc[:, :3].to_numpy().tolist()
        == table.loc[picked, ["id", "label", "split"]].to_numpy().tolist()
    )
    p, amount = operator(accounts.edges, 600), table["amount"].to_numpy()
    assert_allclose(found["amount_hop0"], amount[picked], atol=1e-5)
    assert_allclose(found["amount_hop2"], (p @ (p @ amount))[picked], atol=1e-5)
    sources, targets = accounts.edges
    payees = [amount[np.setdiff1d(targets[sources == at], at)] for at in picked]
    assert_allclose(
        found["amount_mean_rev_edges"], [x.mean() if len(x) else 0 for x in payees], atol=1e-5
    )
    polyprep.export(views_store, out="t.csv", **options)
    pd.testing.assert_frame_equal(pd.read_csv("t.csv"), found, check_dtype=False)
    with pytest.raises(InputError, match="needs a table"):
        polyprep.export(views_store, out="t.npy", **options)


def test_label_views_come_with_the_split_that_they_were_made_of():
    """Twenty accounts share each device, and their labels are coin flips."""
    nodes, rng = np.arange(2000), np.random.default_rng(0)
    labels = pd.DataFrame({"id": nodes, "label": rng.integers(2, size=2000)})
    edges = pd.DataFrame({"source": nodes, "target": 2000 + nodes // 20})
    store = polyprep.precompute(edges=edges, labels=labels, signals="labels", store="s.zarr")
    options = {"flat": True, "nodes": "labeled"}
    polyprep.export(store, out="t.parquet", **options)
    found = pd.read_parquet("t.parquet").merge(labels)
    held_out = found[found["split"] != "train"]
    taught = found[found["split"] == "train"].groupby(found["id"] // 20)["label"].mean()
    shares = held_out.filter(regex="^label=[01]_mean_edges_edges$")
    assert_allclose(shares.iloc[:, 1] / shares.sum(axis=1), taught[held_out["id"] // 20], atol=1e-5)
    polyprep.export(store, out="t.npy", **options)
    assert list(np.load("t.split.npy")) == list(found["split"])


def test_the_files_ending_does_not_choose_the_views(views_store):
    polyprep.export(views_store, out="x.npy")
    polyprep.export(views_store, out="x.csv")
    assert_allclose(pd.read_csv("x.csv").iloc[:, 1:], np.load("x.npy").reshape(600, -1), atol=1e-6)


def test_lightgbm_takes_the_names_of_a_flat_table():
    kinds = np.resize(["a,b", "a b", "a_b", '{"c"}', "[0, 1)"], 50)
    nodes = pd.DataFrame({"id": range(50), "kind": kinds, "age": np.resize([1, np.nan, 3], 50)})
    given = {"features": nodes, "categorical": "kind", "missing": "indicator", "order": 1}
    store = polyprep.precompute(edges=[range(49), range(1, 50)], **given, store="s", progress=print)
    polyprep.export(store, flat=True, out="t.parquet")
    table = pd.read_parquet("t.parquet").drop(columns="id")
    assert "age_missing_hop1" in table
    assert lightgbm.Dataset(table, params={"verbose": -1}).construct().num_feature() == 14


def test_views_are_chosen_by_pattern(views_store):
    store = polyprep.open_store(views_store)
    names = [name for name in store.views if name.startswith("degree")]
    polyprep.export(store, views="degree*", out="d.npy")
    assert_allclose(np.load("d.npy"), np.hstack([store.read(view=name)[:, 0] for name in names]))
    polyprep.export(store, views="features,degree", out="d.parquet")
    assert list(pd.read_parquet("d.parquet")) == ["id", "term_0", "term_1", "term_2", "degree"]
    with pytest.raises(InputError, match="no basis or order"):
        polyprep.export(store, views="degree", filter="ppr", out="d.npy")


def test_a_hidden_layer_comes_back_as_features(accounts, fraud_run):
    store = polyprep.load_run(fraud_run).store
    polyprep.export(store, run=fraud_run, hidden_layer=True, seed=1, out="hidden.parquet")
    assert list(pd.read_parquet("hidden.parquet")["split"]) == list(accounts.table["split"])
    second = accounts.precompute(
        "second.zarr", features="hidden.parquet", categorical=None, order=0
    )
    hidden = polyprep.open_store(second).read("monomial")[:, 0].astype(float)
    scores = polyprep.predict(fraud_run, seed=1).to_pandas()
    odds, inputs = np.log(scores["score_fraud"] / scores["score_ok"]), np.c_[hidden, np.ones(600)]
    assert hidden.shape[1] < 300
    assert_allclose(inputs @ np.linalg.lstsq(inputs, odds)[0], odds, atol=1e-3)


def test_the_report_shows_decisions_and_the_views_that_mattered(views_run):
    report = polyprep.report(views_run, out="r.html", baseline=False)
    page = Path(report.out).read_text(encoding="utf-8")
    for text in "Precision-recall curve", "Calibration", "features/~edges", "in the top 100":
        assert text in page
    assert f"at least {views_run.threshold:.4g}" in page
    assert all(f"<td>{candidate.name}</td>" in page for candidate in views_run.candidates)
    assert ("optimistic" in page) == bool(views_run.candidates)


def test_a_graph_without_features_has_every_output(graph):
    store = polyprep.precompute(edges=graph.edges, labels=graph.labels, store="s.zarr").store
    run = polyprep.train(store=store, **BRIEFLY)
    assert (
        polyprep.load_run(run).score(range(900))["prediction"]
        == polyprep.predict(run).table["prediction"]
    )
    assert len(polyprep.load_run(run).score_new(None, [[1, 2]])) == 1
    assert "no columns of their own" in Path(polyprep.report(run).out).read_text(encoding="utf-8")
    assert_allclose(
        np.load(polyprep.export(store, out="x.npy").files[0]), polyprep.open_store(store).read()
    )
