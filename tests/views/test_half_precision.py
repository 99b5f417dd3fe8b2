"""--precision half: its error against float64 mathematics, and the sameness of its bits."""

import json
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from distributed import Client, LocalCluster

import polyprep
from benchmarks.precompute.rounding import chebyshev_errors, hub_graph
from benchmarks.precompute.sizing import needs_for
from graph_reference import bits, operator, powers, precomputed, random_input, save_input
from interruptions import resume, stop_after_hop
from polyprep.inputs.in_memory import load_graph
from polyprep.settings.inputs import InputSettings
from polyprep.store.folder import StoreFolder
from polyprep.views.backends.plan import memory_needed


@pytest.mark.parametrize("name", ["cora", "chameleon", "minesweeper"])
def test_chebyshev_terms_of_real_graphs(tmp_path, data_dir, name):
    graph = load_graph(InputSettings(dataset=name, data_dir=data_dir), lambda event: None)
    x = np.ascontiguousarray(graph.features[:, :256])
    store = precomputed(tmp_path, graph.edges, x, precision="half")
    assert StoreFolder.open(store).view().read_stored().dtype == np.float16
    errors = chebyshev_errors(store, operator(graph.edges, len(x)), x)
    assert errors.all_channels < 2e-3
    assert np.median(errors.each_channel) < 2e-3
    assert errors.each_channel.max() < 1e-2  # in Cora, words that lie in its smallest components


@pytest.mark.parametrize("other_edges", [0, 1_200_000])
def test_a_hub_of_degree_one_million_with_channels_of_any_magnitude(tmp_path, other_edges):
    edges, x = hub_graph(other_edges)
    store = precomputed(tmp_path, edges, x, precision="half")
    assert chebyshev_errors(store, operator(edges, len(x)), x).each_channel.max() < 5e-3


def test_features_and_weights_far_outside_float16s_range(tmp_path):
    import pyarrow as pa

    edges, x = random_input(channels=3)
    x *= np.float32([1e-30, 1, 1e30])
    weights = (10 ** np.random.default_rng(0).uniform(6, 12, edges.shape[1])).astype(np.float32)
    table = pa.table({"source": edges[0], "target": edges[1], "w": weights})
    options = {"weight_column": "w", "precision": "half", "store": tmp_path}
    store = polyprep.open_store(polyprep.precompute(edges=table, features=x, **options))
    p = operator(edges, 300, weights=weights)
    assert chebyshev_errors(store, p, x).each_channel.max() < 4e-3


RING = np.array([np.arange(64), np.roll(np.arange(64), 1)])
USED_UP = {
    "no edges": (np.zeros((2, 3), int), random_input(5, channels=3)[1]),
    "nine nodes": random_input(9, 14, channels=3),
    "eigenvectors": (RING, np.float32(np.cos(np.outer(np.arange(64), [0, np.pi, np.pi / 8])))),
    "a star": (np.array([np.zeros(5000, int), np.arange(5000)]), random_input(5000, channels=3)[1]),
}


@pytest.mark.parametrize(("edges", "x"), USED_UP.values(), ids=USED_UP)
def test_filters_stay_right_after_the_krylov_space_is_used_up(tmp_path, edges, x):
    store = precomputed(tmp_path, edges, x, order=20, precision="half")
    errors = np.linalg.norm(store.read("monomial") - powers(operator(edges, len(x)), x, 20), axis=0)
    assert (errors < 1e-2 * np.linalg.norm(x, axis=0)).all()
    assert polyprep.verify(store.path).ok


def test_favards_given_recurrence(tmp_path):
    edges, x = random_input()
    gamma, root = [0, 0.3, -0.2, 0.1, 0], [0.5, 0.02, 1.5, 0.7, 0.9]
    given = {"basis": "favard", "gamma": gamma, "sqrt_beta": root, "precision": "half"}
    p, terms = operator(edges, 300), [0 * x, x / root[0]]
    for k in range(4):
        terms.append((p @ terms[-1] - gamma[k] * terms[-1] - root[k] * terms[-2]) / root[k + 1])
    expected = np.stack(terms[1:], axis=1)
    errors = precomputed(tmp_path, edges, x, order=4, **given).read() - expected
    assert (np.linalg.norm(errors, axis=0) < 2e-3 * np.linalg.norm(expected, axis=0)).all()


def test_same_bits_for_any_threads_memory_cluster_or_interruption(tmp_path):
    edges, x = random_input(nodes=400_000, edges=300_000, channels=19)
    job = save_input(tmp_path, edges, x, nodes=np.arange(0, len(x), 50))
    job |= {"order": 3, "precision": "half"}
    roomy, needs = polyprep.precompute(**job, threads=2), needs_for(**job)
    demand, widths = needs.work[0].demand(needs.process_bytes), [roomy.plan.block_channels]

    def memory_for(width, threads):
        return {"memory": memory_needed(demand, width, threads) + 2**18, "threads": threads}

    def check(result):
        widths.append(result.plan.block_channels)
        assert bits(result) == bits(roomy)

    check(polyprep.precompute(**job | {"store": tmp_path / "narrow"}, **memory_for(8, 1)))
    stop_after_hop(2, **job | {"store": tmp_path / "stopped"}, threads=5)
    check(resume(**job | {"store": tmp_path / "stopped"}, **memory_for(16, 1)))
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, processes=False, **loopback) as cluster, Client(cluster) as c:
        check(polyprep.precompute(**job | {"store": tmp_path / "shared"}, scheduler=c))
    assert widths == [32, 8, 16, 16]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the older processor is an x86")
def test_a_processor_without_half_precision_instructions_gives_the_same_bits(tmp_path):
    edges, x = random_input(channels=2)
    x[::8] *= 1e-6  # so that some values are subnormal
    job = save_input(tmp_path, edges, x, labels=np.arange(300) % 3) | {"precision": "half"}
    older = os.environ | {"NUMBA_CPU_NAME": "x86-64-v2", "NUMBA_CPU_FEATURES": ""}
    script = (
        "import json, sys, polyprep; store = polyprep.precompute(**json.loads(sys.argv[1]));"
        "polyprep.train(store=store, epochs=1, out=sys.argv[2])"
    )
    polyprep.precompute(**job, order=0)  # so that the older processor need not compile the ingest
    options = json.dumps(job | {"overwrite": True}, default=str)
    subprocess.run([sys.executable, "-c", script, options, tmp_path / "run"], env=older, check=True)
    assert bits(job["store"]) == bits(polyprep.precompute(**job | {"store": tmp_path / "here"}))


@pytest.mark.parametrize(
    ("sentinel", "options"),
    [
        (9_999_999_999, {"precision": "half"}),
        (3e38, {"precision": "half"}),
        (1e7, {"precision": "half", "transform": "standardize"}),
        (9_999_999_999, {"dtype": "float16"}),
    ],
)
def test_a_column_that_an_outlier_would_drown_is_refused(tmp_path, sentinel, options):
    edges, x = random_input(nodes=3000, channels=3)
    x[:, 1], x[7, 1] = np.exp(x[:, 1] / 2 + 2), sentinel
    with pytest.raises(polyprep.InputError, match=r"column 1 has many values of 5.* or less"):
        precomputed(tmp_path, edges, x, order=0, **options)
    found = precomputed(tmp_path, edges, x, order=0, **options | {"transform": "log"})
    logs = np.log1p(x[:, 1].astype(float))
    expected = (logs - logs.mean()) / logs.std()
    np.testing.assert_allclose(found.read("monomial")[:, 0, 1], expected, 2e-3, 5e-3)


def test_heavy_tails_rare_flags_and_zeros_keep_their_digits(tmp_path):
    edges, x = random_input(nodes=3000, channels=4)
    x[:, 0], x[:, 1], x[:, 2], x[7, 3] = np.exp(3 * x[:, 0]), np.arange(3000) == 5, 0, 1e5
    found = precomputed(tmp_path, edges, x, order=0, precision="half").read("monomial")[:, 0]
    assert (np.median(abs(found - x), axis=0) <= 1e-3 * np.median(abs(x), axis=0)).all()
