"""The card's sort and loading, against the CPU's."""

import signal
import subprocess

import numpy as np
import pytest

import polyprep
from benchmarks.measuring import POLYPREP
from graph_reference import as_flags, save_input
from polyprep.engine.ingest.costs import SortPlan
from servers import wait_until
from stored_matrices import backend_for, graph_files, hub_edges, sorted_graph

pytestmark = pytest.mark.usefixtures("cuda")
PLANS = SortPlan(on_card=True), SortPlan(True, True), SortPlan(True, True, True)


@pytest.mark.parametrize(("weighted", "adds"), [(False, False), (True, False), (True, True)])
def test_the_card_gives_the_cpus_arrays_wherever_the_runs_wait(tmp_path, weighted, adds):
    expected = sorted_graph(tmp_path / "cpu", SortPlan(), weighted, adds)
    for number, plan in enumerate(PLANS):
        found = sorted_graph(tmp_path / str(number), plan, weighted, adds)
        assert graph_files(found) == graph_files(expected)


def test_a_wrong_sort_is_caught(tmp_path, monkeypatch):
    import torch

    monkeypatch.setattr(torch.Tensor, "unique", lambda keys, sorted: keys.sort().values)
    with pytest.raises(polyprep.PolyprepError, match="sorts the edges differently"):
        sorted_graph(tmp_path, PLANS[1], weighted=False, adds=False)


@pytest.mark.parametrize("precision", ["single", "half"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8"])
def test_the_card_converts_raw_values_to_the_cpus_bits(precision, dtype):
    random = np.random.default_rng(0)
    x, degrees = random.normal(0, 30, (500, 3)).astype(dtype), random.integers(0, 9, 500, "u4")
    offset, scale, blocks = random.normal(size=3), np.array([1e-7, 1, 77.7]), []
    for device in "cpu", "cuda":
        with backend_for(precision, device) as backend:
            (block,) = backend.zeros([1000], 4)
            backend.put(block, x, 0, 0, offset, scale)
            backend.put(block, x, 500, 1, offset, scale, degrees)
            blocks.append(backend.read(block, slice(None), slice(None)).tobytes())
    assert blocks[0] == blocks[1]


def test_a_sort_that_is_killed_on_the_card_resumes_to_the_cpus_arrays(tmp_path):
    edges = hub_edges(3_200_000)[0]
    options = save_input(tmp_path, edges, np.ones((edges.max() + 1, 1), "f4")) | {"order": 0}
    store, flags = options["store"], as_flags(options | {"device": "cuda", "checkpoint_seconds": 0})
    with subprocess.Popen([*POLYPREP, "precompute", *flags, "--threads", "1"]) as process:
        wait_until(lambda: process.poll() or any(store.glob("work/tmp/sort/*/runs/done/1")))
        process.kill()
    assert process.returncode == -signal.SIGKILL
    graph = polyprep.precompute(**options, device="cuda").stages[0]
    assert (graph.name, 2 <= graph.reused < graph.units) == ("graph", True)
    polyprep.precompute(**options | {"store": tmp_path / "cpu"}, device="cpu")
    found, expected = (next(each.glob("graph/*/done")).parent for each in (store, tmp_path / "cpu"))
    assert graph_files(found) == graph_files(expected)
