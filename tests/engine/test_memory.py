"""Measured peaks stay under the plan, and the plan under the cap."""

import json

import numpy as np
import pytest

import polyprep
from benchmarks.measuring import POLYPREP, measure
from graph_reference import as_flags, save_input

CAP = 800 * 2**20


def peak_and_plan(options):
    run = measure([*POLYPREP, "precompute", "--json", *as_flags(options | {"memory": CAP})])
    planned = json.loads(run.output)["plan"]["peak_memory_bytes"]
    assert 0.4 * planned < run.peak_bytes <= planned <= CAP
    return planned


def test_data_several_times_larger_than_the_cap(tmp_path):
    name = "generated:nodes=2e6,edges=1.7e7,channels=256,labeled=0.01"
    peak_and_plan({"dataset": name, "order": 1, "store": tmp_path / "s"})


@pytest.mark.parametrize(
    "extra", [{"order": 12}, {"order": 2, "duplicates": "sum", "transform": "row-normalize"}]
)
def test_one_huge_hub(tmp_path, extra):
    rng = np.random.default_rng(0)
    edges = rng.integers(0, 1_500_000, (2, 12_000_000), np.int32)
    edges[0, 1_000_000:] = 7
    options = save_input(tmp_path, edges, rng.standard_normal((1_500_000, 16), np.float32))
    np.save(tmp_path / "nodes.npy", np.arange(1000))
    peak_and_plan(options | extra | {"nodes": tmp_path / "nodes.npy"})


def test_one_signal_after_another_along_paths(tmp_path):
    name = "generated:nodes=1.2e6,edges=2e6,channels=16,classes=64,labeled=0.05"
    views = "features/edges/edges,degree/edges,sketch/edges/edges,labels/edges/edges"
    peak_and_plan({"dataset": name, "views": views, "store": tmp_path / "s"})


def test_scoring_all_nodes_counts_torch_against_the_cap(tmp_path):
    name, cap = "generated:nodes=2e6,edges=4e6,channels=32,labeled=0.001", 1300 * 2**20
    store = polyprep.precompute(dataset=name, order=2, store=tmp_path / "s")
    run = polyprep.train(store=store, epochs=1, hidden=8, out=tmp_path / "run").run
    flags = "--nodes", "all", "--memory", cap, "--out", tmp_path / "p.parquet"
    assert measure([*POLYPREP, "predict", run, *flags]).peak_bytes <= cap
