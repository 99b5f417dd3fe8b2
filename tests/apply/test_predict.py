import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import polyprep
from graph_reference import gram_schmidt, interrupt_at
from polyprep import InputError
from polyprep.runs.reader import open_run
from polyprep.store.folder import StoreFolder
from training_inputs import ORDER, QUICK, Interrupt, favard_terms, scores_from_vectors, scores_of

FIXTURES = Path(__file__).parents[1] / "fixtures"
MOVED = QUICK | {"runs": 2, "filter_learning_rate": 0.05}
IDS = ["007", "=1+1", "-5", "@home", 'a,"b"', " +x", *(f"n{i}" for i in range(894))]


def table_store(graph, folder, labels, names="abcdef"):
    nodes = pd.DataFrame(graph.features, columns=list(names)).assign(id=IDS, label=labels)
    edges = pd.DataFrame(np.array(IDS)[graph.edges.T], columns=["source", "target"])
    return polyprep.precompute(edges=edges, features=nodes, labels=nodes, order=2, store=folder)


@pytest.fixture(scope="module")
def later(graph):
    return type(graph).make(nodes=1200, seed=1)


@pytest.fixture(scope="module")
def later_store(later, tmp_path_factory):
    return later.precompute(tmp_path_factory.mktemp("later"))


@pytest.fixture(scope="module")
def few(graph):
    """With labels on a quarter of the nodes."""
    return replace(graph, labels=np.where(np.arange(900) % 4, -1, graph.labels))


@pytest.mark.parametrize("options", [{}, {"basis": "favard"}, {"head": "concat"}], ids=str)
def test_another_store_gets_the_same_polynomials(graph, store, later, later_store, options):
    run = open_run(polyprep.train(store=store, **MOVED, **options))
    same = scores_from_vectors(run, StoreFolder.open(store).view().read_stored())
    np.testing.assert_allclose(scores_of(polyprep.predict(run.path)), same, atol=1e-5)

    # The training graph's Lanczos polynomials, found in float64 and applied to a larger graph.
    v, lengths = gram_schmidt(graph.p, graph.features, ORDER)
    gamma = np.stack([(v[:, k] * (graph.p @ v[:, k])).sum(0) for k in range(ORDER + 1)])
    vectors = np.stack(favard_terms(later.p, later.features, gamma, lengths), axis=1) * 900**0.5
    found = scores_of(polyprep.predict(run.path, store=later_store))
    np.testing.assert_allclose(found, scores_from_vectors(run, vectors), atol=1e-4)
    unconverted = scores_from_vectors(run, StoreFolder.open(later_store).view().read_stored())
    assert np.abs(found - unconverted).max() > 1e-2


def warnings_of(run, store):
    events = []
    polyprep.predict(run, store=store, progress=events.append)
    return " ".join(event.text for event in events if getattr(event, "warning", False))


def test_only_a_store_with_a_scaling_of_its_own_is_warned_about(
    graph, store, later, later_store, tmp_path
):
    assert not warnings_of(polyprep.train(store=store, **QUICK), later_store)
    scaled = {"transform": "standardize", "order": 1}
    run = polyprep.train(store=graph.precompute(tmp_path / "old", **scaled), **QUICK)
    assert "--like" in warnings_of(run, later.precompute(tmp_path / "new", **scaled))


def test_all_nodes_are_scored_from_a_store_that_kept_the_labelled_ones(few, store, tmp_path):
    kept = few.precompute(tmp_path, nodes="labeled")
    result = polyprep.train(store=kept, **MOVED)
    expected = scores_from_vectors(open_run(result), StoreFolder.open(store).view().read_stored())
    for nodes, ids in (
        (None, range(0, 900, 4)),
        ("labeled", range(0, 900, 4)),
        ("all", range(900)),
        ([8, 4], [4, 8]),
        ([8, 5], [5, 8]),
    ):
        found = polyprep.predict(result, nodes=nodes)
        assert found.table["id"].to_pylist() == list(ids)
        np.testing.assert_allclose(scores_of(found), expected[list(ids)], atol=1e-4)


@pytest.mark.parametrize("command", [polyprep.predict, polyprep.explain])
def test_labelled_nodes_are_refused_where_the_store_kept_none(few, store, tmp_path, command):
    run, others = polyprep.train(store=store, **QUICK), few.precompute(tmp_path, nodes=[1, 2, 3])
    with pytest.raises(InputError, match=r"None of the 3 rows of .* has a label"):
        command(run, store=others, nodes="labeled")


def test_scoring_all_nodes_carries_on_after_an_interruption(few, tmp_path, cli_here):
    result = polyprep.train(store=few.precompute(tmp_path, nodes="labeled"), **QUICK)
    whole = polyprep.predict(result, nodes="all").to_pandas()
    with pytest.raises(KeyboardInterrupt):
        polyprep.predict(result, nodes="all", out="p.parquet", progress=Interrupt("predict", 900))
    assert not list(tmp_path.glob("p.*"))
    assert list(tmp_path.glob("store.zarr/**/remade/*"))
    done = cli_here("predict", result.run, "--nodes", "all", "--out", "p.parquet", "--json")
    assert json.loads(done.stdout) == {
        "out": str(tmp_path / "p.parquet"),
        "rows": 900,
        "columns": list(whole),
    }
    pd.testing.assert_frame_equal(pd.read_parquet("p.parquet"), whole, atol=1e-6)
    assert not list(tmp_path.glob("store.zarr/**/remade/*"))


def test_ids_and_labels_come_back_and_stay_text_in_a_spreadsheet(graph, tmp_path):
    names = np.array(["=cmd()", "blue", "01"])
    result = polyprep.train(store=table_store(graph, "s.zarr", names[graph.labels]), **QUICK)
    assert polyprep.predict(result, out="p.parquet").rows == 900
    exact = pd.read_parquet("p.parquet")
    assert list(exact) == ["id", "prediction", "score_01", "score_=cmd()", "score_blue"]
    assert list(exact["id"]) == IDS
    assert list("score_" + exact["prediction"]) == list(exact.iloc[:, 2:].idxmax(axis=1))
    assert (exact["prediction"] == names[graph.labels]).mean() > 0.45
    with pytest.warns(UserWarning, match="leading '"):
        polyprep.predict(result, out="p.CSV")
    with open("p.CSV", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows[:6]] == ["007", "'=1+1", "-5", "'@home", 'a,"b"', "' +x"]
    assert {row["prediction"] for row in rows} == {"'=cmd()", "blue", "01"}
    Path("some.csv").write_text("id\nn3\n007\n")
    assert polyprep.predict(result, nodes="some.csv").table["id"].to_pylist() == ["007", "n3"]


def test_a_store_that_differs_is_refused_and_the_old_file_is_kept(graph, store, tmp_path):
    result = polyprep.train(store=table_store(graph, "s.zarr", graph.labels == 0), **QUICK)
    assert polyprep.predict(result).columns[2:] == ["score_False", "score_True"]
    narrow = replace(graph, features=graph.features[:, :5])
    others = {
        "column 1 is 'b' and was 'a'": table_store(graph, "t.zarr", graph.labels, "bacdef"),
        "it has 5 and the run has 6": narrow.precompute(tmp_path / "narrow"),
        "self_loops = True": graph.precompute(tmp_path / "loops", self_loops=True),
        "Order 2 is needed": graph.precompute(tmp_path / "short", order=1),
    }
    Path("p.csv").write_text("earlier")
    for message, other in others.items():
        with pytest.raises(InputError, match=message):
            polyprep.predict(result, store=other, out="p.csv")
    with pytest.raises(InputError, match=r"must end in \.csv or \.parquet"):
        polyprep.predict(result, out="p.xlsx")
    shutil.rmtree("s.zarr")
    with pytest.raises(InputError, match="no longer there"):
        polyprep.predict(result, out="p.csv")
    assert Path("p.csv").read_text() == "earlier"


@pytest.mark.parametrize("name", ["filter", "concat", "attention"])
def test_a_run_of_format_1_still_predicts_the_same(name):
    run, expected = FIXTURES / "run-format-1" / name, FIXTURES / "run-format-1" / f"{name}.csv"
    found = polyprep.predict(run, store=FIXTURES / "format-1/store.zarr").to_pandas()
    pd.testing.assert_frame_equal(found, pd.read_csv(expected), check_dtype=False, atol=1e-5)
    opened = open_run(run)
    seed = opened.seed(0)
    assert seed.history()[seed.outcome["best_epoch"] - 1].valid == opened.result().runs[0].valid


def test_favard_parameters_are_read_without_torch():
    script = (
        "import sys; from polyprep.runs.reader import favard_parameters as f;"
        "print(f(sys.argv[1])[0].shape, 'torch' in sys.modules)"
    )
    command = [sys.executable, "-c", script, FIXTURES / "run-format-1/filter"]
    assert subprocess.check_output(command, text=True) == "(4, 3) False\n"


def test_a_damaged_or_later_run_is_refused():
    store = FIXTURES / "format-1/store.zarr"
    shutil.copytree(FIXTURES / "run-format-1/filter", "run")
    weights, record = Path("run/seed-0/model.safetensors"), Path("run/run.json")
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"model\.safetensors is damaged"):
        polyprep.predict("run", store=store)
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        polyprep.predict("run", store=store)
    with pytest.raises(InputError, match="is not a run"):
        polyprep.predict(store)


def test_scoring_all_nodes_spares_an_unfinished_precompute(few, tmp_path):
    result = polyprep.train(store=few.precompute(tmp_path, nodes="labeled"), **QUICK)
    with pytest.raises(KeyboardInterrupt):
        few.precompute(tmp_path, order=9, overwrite=True, progress=interrupt_at("basis"))
    with pytest.raises(InputError, match="unfinished precompute"):
        polyprep.predict(result, nodes="all")


def test_a_column_whose_polynomials_soar_on_the_new_graph_drowns_no_other(graph):
    """In training it is confined to a chain of weak links, where P has only small eigenvalues."""
    chain = np.arange(900, 905)
    ends = np.hstack([graph.edges, [chain[:-1], chain[1:]]])
    edges = pd.DataFrame(ends.T, columns=["source", "target"])
    edges["weight"] = np.r_[np.ones(graph.edges.shape[1]), 1, 1e-4, 1, 1e-4]
    features = np.pad(graph.features, ((0, 5), (0, 1)))
    features[900, -1] = 1
    inputs = {"edges": edges, "features": features, "labels": np.r_[graph.labels, chain % 3]}
    store = polyprep.precompute(**inputs, weight_column="weight", order=4, store="old.zarr")
    run = polyprep.train(store=store, **MOVED)
    features[0, -1] = 1
    later = polyprep.precompute(**inputs, like=run, store="new.zarr", progress=print)
    found = scores_of(polyprep.predict(run, store=later))
    assert np.quantile(np.abs(found - scores_of(polyprep.predict(run))), 0.9) < 0.01
