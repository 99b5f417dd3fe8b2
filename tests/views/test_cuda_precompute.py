"""The whole precompute with --device cuda, against float64 mathematics."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster

import polyprep
from benchmarks.precompute.rounding import chebyshev_errors, hub_graph
from benchmarks.precompute.sizing import needs_for
from graph_reference import bits, gram_schmidt, operator, powers, precomputed, worst_vector_error
from interruptions import resume, stop_after_hop
from path_reference import along, step_matrix
from polyprep.store import grids, matrix_shape
from polyprep.views.backends import plan
from polyprep.views.backends.plan import device_memory_needed
from polyprep.views.backends.registry import require_device
from servers import dask_cluster

pytestmark = pytest.mark.usefixtures("cuda")
NODES, ORDER, ERRORS = 100, 3, {"single": 1e-5, "half": 2e-3}
RNG = np.random.default_rng(0)
# Node 40 is a hub whose row crosses from one slab to the next, and the last ten are isolated.
EDGES = np.c_[RNG.integers(0, 90, (2, 150)), [np.full(90, 40), np.arange(90)]]
WEIGHTS = RNG.uniform(0.2, 3, EDGES.shape[1]).astype(np.float32)
X = RNG.standard_normal((NODES, 4), np.float32) * np.float32([1, 1e9, 1e-9, 0])


def job(folder, precision, weighted=True, **more):
    columns = {"source": EDGES[0], "target": EDGES[1]} | ({"w": WEIGHTS} if weighted else {})
    given = {"edges": pa.table(columns), "features": X, "weight_column": "w" if weighted else None}
    return (
        given | {"order": ORDER, "precision": precision, "device": "cuda", "store": folder} | more
    )


def assert_right(result, weighted=True):
    p = operator(EDGES, NODES, weights=WEIGHTS if weighted else None)
    found, expected = polyprep.open_store(result).read(), gram_schmidt(p, X, ORDER)[0]
    assert worst_vector_error(found, expected) < ERRORS[result.precision]
    assert polyprep.verify(result).ok


@pytest.mark.parametrize(("precision", "weighted"), [("single", False), ("half", True)])
def test_a_held_graph_and_a_streamed_one_that_resumes_give_the_same_bits(
    tmp_path, monkeypatch, cuda, precision, weighted
):
    held = polyprep.precompute(**job(tmp_path / "held", precision, weighted))
    assert held.plan.device_holds_graph
    assert_right(held, weighted)

    options = job(tmp_path / "streamed", precision, weighted)
    demand = replace(needs_for(**options).work[0].demand(0), device="cuda")
    room = device_memory_needed(demand, 4)
    monkeypatch.setattr(cuda, "free_bytes", lambda: room)
    monkeypatch.setattr("polyprep.views.backends.plan._HELD_GRAPH_GAIN", 1)
    stop_after_hop(2, **options)
    streamed = resume(**options)
    assert not streamed.plan.device_holds_graph
    assert bits(streamed) == bits(held)


@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_job_begun_on_one_device_finishes_on_the_other(tmp_path, first, second):
    stop_after_hop(2 if first == "cpu" else 1, **job(tmp_path, "half", device=first))
    assert_right(resume(**job(tmp_path, "half", device=second)))


@pytest.mark.parametrize(("precision", "weighted"), [("single", True), ("half", False)])
def test_paths_at_some_nodes(tmp_path, precision, weighted):
    views, kept = ["features/~edges/edges", "features/edges:max"], [0, 7, 40, 41, 89, 99]
    options = job(tmp_path, precision, weighted, directed=True, views=views, nodes=kept)
    store, weights = polyprep.open_store(polyprep.precompute(**options)), WEIGHTS
    matrices = {
        step: step_matrix(pairs.T.tolist(), (NODES, NODES), weights if weighted else None)
        for step, pairs in {"edges": EDGES, "~edges": EDGES[::-1]}.items()
    }
    for view in views:
        errors = abs(store.read(view=view)[:, 0] - along(view, {"features": X}, matrices)[kept])
        assert (errors <= ERRORS[precision] * abs(X).max(axis=0)).all()


def test_far_labels_are_the_cpus(tmp_path, monkeypatch):
    monkeypatch.setattr(matrix_shape, "graph_grid", grids.graph_grid)  # one chunk is quicker
    options = {"labels": np.arange(NODES) % 2, "views": "labels:far", "nodes": [0, 7, 40, 41, 99]}
    found, expected = (
        polyprep.open_store(
            polyprep.precompute(**job(tmp_path / device, "half", False, **options, device=device))
        ).read(view="labels:far")
        for device in ("cuda", "cpu")
    )
    assert abs(expected).max() > 0.1
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_half_precision_around_a_hub_where_roundings_agree(tmp_path, monkeypatch, cuda):
    """In the interpreter the hub's degree is 120, and its rows' roundings are summed in parts."""
    nodes = 121 if cuda.INTERPRETED else 1_000_001
    monkeypatch.setattr(plan, "ROUNDING_ROWS", 64 if cuda.INTERPRETED else plan.ROUNDING_ROWS)
    edges, x = hub_graph(0, nodes)
    stores = [
        precomputed(tmp_path, edges, x, precision="half", device=device, store=tmp_path / device)
        for device in ("cuda", "cpu")
    ]
    assert chebyshev_errors(stores[0], operator(edges, nodes), x).each_channel.max() < 5e-3
    np.testing.assert_allclose(stores[0].sqrt_beta[1], stores[1].sqrt_beta[1], 1e-5)


@pytest.fixture
def real_card(cuda, monkeypatch):
    if cuda.INTERPRETED:
        pytest.skip("too large for the interpreter")
    monkeypatch.undo()


@pytest.mark.parametrize(("precision", "error"), [("single", 1e-4), ("half", 1e-2)])
def test_a_hub_of_degree_one_million(tmp_path, real_card, precision, error):
    nodes = 1_000_001
    edges = np.c_[RNG.integers(0, nodes, (2, 1_200_000)), [np.full(nodes, 7), np.arange(nodes)]]
    x = np.stack([np.ones(nodes), np.arange(nodes) == 5, RNG.normal(size=nodes)], 1, dtype="f4")
    options = {"order": 10, "precision": precision, "device": "cuda", "store": tmp_path}
    store = polyprep.open_store(polyprep.precompute(edges=edges, features=x, **options))
    errors = np.linalg.norm(store.read("monomial") - powers(operator(edges, nodes), x, 10), axis=0)
    assert (errors < error * np.linalg.norm(x, axis=0)).all()


def test_each_worker_takes_blocks_and_the_bits_stay(tmp_path, real_card):
    options = {"dataset": "generated:nodes=3e5,channels=64,labeled=0.01", "device": "cuda"}
    alone = polyprep.precompute(**options, store=tmp_path / "alone")
    with dask_cluster(tmp_path, workers=2, memory="4GiB") as cluster:
        shared = polyprep.precompute(**options, store=tmp_path / "s", scheduler=cluster.address)
    assert (alone.plan.blocks, shared.plan.blocks) == (1, 2)
    assert bits(shared) == bits(alone)


def test_the_cards_memory_stays_within_the_plan(tmp_path, real_card, cuda, monkeypatch):
    import torch

    name = "generated:nodes=4e6,channels=32,labeled=0.01"
    options, results = {"dataset": name, "order": 3, "precision": "half", "device": "cuda"}, []
    for room in 4 * 2**30, 1130 * 2**20:
        monkeypatch.setattr(cuda, "free_bytes", lambda room=room: room)
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_reserved()
        results.append(result := polyprep.precompute(**options, store=tmp_path / str(room)))
        assert torch.cuda.max_memory_reserved() - before <= result.plan.peak_device_bytes <= room
    assert [result.plan.device_holds_graph for result in results] == [True, False]
    assert bits(results[0]) == bits(results[1])


def test_a_last_block_of_three_groups_is_split_into_powers_of_two(tmp_path, monkeypatch):
    monkeypatch.setattr(grids, "_SMALL_GRAPH_GROUP", 1)
    x = np.random.default_rng(1).standard_normal((NODES, 7), np.float32)
    made = polyprep.precompute(**job(tmp_path, "single", False, features=x, order=1))
    assert made.plan.block_channels == 4
    expected = gram_schmidt(operator(EDGES, NODES), x, 1)[0]
    assert worst_vector_error(polyprep.open_store(made).read(), expected) < 1e-5


def test_workers_on_one_card_divide_its_memory(tmp_path, monkeypatch, cuda):
    monkeypatch.setattr(cuda, "free_bytes", lambda: 6 * 2**30)
    require_device("cuda")  # first here, since the interpreter cannot serve two threads at once
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    size = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "4GiB"}
    with LocalCluster(processes=False, **size, **loopback) as cluster, Client(cluster) as client:
        for dry_run in True, False:
            options = job(tmp_path, "single", order=0, scheduler=client, dry_run=dry_run)
            assert polyprep.precompute(**options).plan.device_bytes == 3 * 2**30
