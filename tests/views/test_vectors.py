"""The stored vectors, against float64 mathematics."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polyprep
from benchmarks.precompute.sizing import needs_for
from graph_reference import (
    bits,
    gram_schmidt,
    operator,
    powers,
    precomputed,
    random_input,
    save_input,
    worst_vector_error,
)
from polyprep.core.machine import Machine
from polyprep.engine.plan import block_plan
from polyprep.engine.remaking import Remake, remade_views
from polyprep.inputs.in_memory import load_graph
from polyprep.settings.inputs import InputSettings
from polyprep.settings.resources import Resources
from polyprep.store import grids
from polyprep.store.folder import StoreFolder
from polyprep.views.backends import plan
from polyprep.views.backends.plan import memory_needed


def test_a_directed_path_gives_literal_vectors(tmp_path):
    store = precomputed(tmp_path, [[0, 1, 1], [1, 2, 0]], np.float32([[2], [0], [0]]), order=4)
    np.testing.assert_allclose(store.read()[:, :, 0], np.eye(3, 5), atol=1e-6)
    np.testing.assert_allclose(store.sqrt_beta[:, 0], [2, 0.5**0.5, 0.5**0.5, 0, 0], atol=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"self_loops": True}, {"duplicates": "sum"}, {"reorthogonalize": True}]
)
def test_duplicates_loops_isolated_nodes_and_dead_channels(tmp_path, options):
    edges, x = random_input(nodes=400, edges=1500, channels=7)
    edges = np.concatenate([edges % 380, edges[:, :200] % 380, edges[::-1, :99] % 380], axis=1)
    edges[1, :30] = edges[0, :30]
    x[:, 1], x[:, 2], x[:-1, 3] = 0, 3, 0
    store = precomputed(tmp_path, edges, x, order=6, **options)
    p = operator(edges, 400, "self_loops" in options, add="duplicates" in options)
    expected, _ = gram_schmidt(p, x, 6)
    assert worst_vector_error(store.read(), expected) < 1e-4
    assert not store.read()[:, :, 1].any()
    assert not store.read()[:, 1:, 3].any()
    assert polyprep.verify(store.path).ok


@pytest.mark.parametrize("duplicates", ["one", "sum"])
def test_weights(tmp_path, duplicates):
    import pyarrow as pa

    edges, x = random_input(nodes=120, edges=3000)
    weights = np.random.default_rng(1).uniform(0, 5, 3000).astype(np.float32)
    weights[(edges == 7).any(axis=0)] = 0
    table = pa.table({"source": edges[0], "target": edges[1], "w": weights})
    result = polyprep.precompute(
        **save_input(tmp_path, edges, x) | {"edges": table},
        weight_column="w",
        duplicates=duplicates,
        order=5,
    )
    expected, _ = gram_schmidt(operator(edges, 120, False, weights, duplicates == "sum"), x, 5)
    assert worst_vector_error(polyprep.open_store(result).read(), expected) < 1e-4
    assert polyprep.verify(result).ok


def test_a_hub_of_degree_one_million(tmp_path):
    nodes, rng = 1_000_001, np.random.default_rng(0)
    star = np.stack([np.full(nodes, 123_456), np.arange(nodes)])
    edges = np.concatenate([star, rng.integers(0, nodes, (2, 1_200_000))], axis=1)
    x = np.stack([np.ones(nodes), rng.random(nodes) < 0.3, rng.normal(size=nodes)], axis=1)
    store = precomputed(tmp_path, edges, x.astype(np.float32), order=4)
    expected, lengths = gram_schmidt(operator(edges, nodes), x.astype(np.float32), 4)
    assert lengths.min() > 0.01
    assert worst_vector_error(store.read(), expected) < 1e-4


def test_pubmed(tmp_path, data_dir):
    result = polyprep.precompute(dataset="pubmed", data_dir=data_dir, store=tmp_path / "s")
    graph = load_graph(InputSettings(dataset="pubmed", data_dir=data_dir), lambda event: None)
    p, got = operator(graph.edges, len(graph.features)), polyprep.open_store(result).read()
    for channels in np.array_split(np.arange(500), 50):
        expected, _ = gram_schmidt(p, graph.features[:, channels], 10)
        assert worst_vector_error(got[:, :, channels], expected) < 1e-3


@pytest.mark.parametrize(("nodes", "edges"), [(1, 0), (5, 0), (2, 1), (9, 14)])
def test_filters_stay_right_after_the_krylov_space_is_used_up(tmp_path, nodes, edges):
    pairs, x = random_input(nodes, edges, channels=3)
    pairs = pairs if edges else np.zeros((2, 3), np.int64)
    store = precomputed(tmp_path, pairs, x, order=20)
    expected = powers(operator(pairs, nodes), x, 20)
    np.testing.assert_allclose(store.read("monomial"), expected, atol=1e-4)


def test_reorthogonalizing_keeps_high_orders_orthonormal(tmp_path):
    edges, x = random_input(nodes=500, edges=6000)
    vectors = precomputed(tmp_path, edges, x, order=40, reorthogonalize=True).read()
    gram = np.einsum("nkc,njc->ckj", vectors, vectors, dtype=float)
    assert abs(gram - np.eye(41)).max() < 1e-5


def test_features_of_any_magnitude(tmp_path):
    edges, x = random_input(channels=3)
    x *= np.float32([1e-36, 1, 3e37])
    expected, _ = gram_schmidt(operator(edges, 300), x, 5)
    assert worst_vector_error(precomputed(tmp_path, edges, x, order=5).read(), expected) < 1e-4


def test_features_too_small_for_float32_are_refused_with_a_way_out(tmp_path):
    edges, x = random_input(channels=3)
    x = x.astype(float) * [1, 1e-60, 1]
    with pytest.raises(polyprep.InputError, match=r"column 1 .*1e-60.*--transform standardize"):
        precomputed(tmp_path, edges, x, order=2)
    store = precomputed(tmp_path, edges, x, order=2, transform="standardize")
    np.testing.assert_allclose(store.read("monomial")[:, 0].std(axis=0), 1, rtol=1e-4)


def test_standardizing_happens_before_float32_loses_the_spread(tmp_path):
    edges, x = random_input(channels=3)
    x = x.astype(float) * [1, 1e-3, 0] + [2e9, 0, 0.1]
    with pytest.warns(UserWarning, match="column 0 .* --transform standardize"):
        precomputed(tmp_path, edges, x, order=3)
    store = precomputed(tmp_path, edges, x, order=3, transform="standardize", overwrite=True)
    centred = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-9) * [1, 1, 0]
    expected = powers(operator(edges, 300), centred, 3)
    np.testing.assert_allclose(store.read("monomial"), expected, atol=1e-4)
    view = StoreFolder.open(store).view()
    np.testing.assert_allclose((x - view.offset) * view.scale, centred, atol=1e-5)


def test_row_normalizing_leaves_zero_rows(tmp_path):
    x = np.float16([[1, 3], [0, 0], [2, 2]])
    store = precomputed(tmp_path, [[0, 1, 0], [1, 2, 2]], x, order=0, transform="row-normalize")
    np.testing.assert_allclose(store.read("monomial")[:, 0], [[0.25, 0.75], [0, 0], [0.5, 0.5]])


def test_a_favard_store_holds_favards_vectors(tmp_path):
    edges, x = random_input()
    edges %= 290
    x[:290, 0] = 0  # with γ_0 = 0 its second term vanishes, and its third does not
    gamma, root = [0, 0.3, -0.2, 0.1, 0], [0.5, 0.02, 1.5, 0.7, 0.9]
    store = precomputed(tmp_path, edges, x, order=4, basis="favard", gamma=gamma, sqrt_beta=root)
    p, terms = operator(edges, 300), [0 * x, x / root[0]]
    for k in range(4):
        terms.append((p @ terms[-1] - gamma[k] * terms[-1] - root[k] * terms[-2]) / root[k + 1])
    np.testing.assert_allclose(store.read(), np.stack(terms[1:], axis=1), rtol=1e-4, atol=1e-3)
    assert polyprep.verify(store.path).ok
    with pytest.raises(polyprep.InputError, match="serves only"):
        store.read("chebyshev")


def test_filtering_all_nodes_from_a_store_of_a_few(tmp_path):
    edges, x = random_input()
    store = precomputed(tmp_path, edges, x, order=5, nodes=[3, 77])
    weights = np.random.default_rng(0).normal(size=(2, 4, 5))
    vectors = 300**0.5 * gram_schmidt(operator(edges, 300), x, 3)[0]
    folder = StoreFolder.open(store)
    wanted = [Remake(folder.view(), store.contents.target, terms=4, filters=weights)]
    with remade_views(folder, wanted, None, folder.root, Resources(), lambda event: None) as (z,):
        sums = z.vectors
        expected = np.einsum("nkc,skc->nsc", vectors, weights)
        np.testing.assert_allclose(sums.read(), expected, atol=1e-4)
    assert not sums.location.exists()


@settings(max_examples=6)
@given(
    seed=st.integers(0, 99),
    channels=st.sampled_from([19, 35]),
    width=st.sampled_from([1, 4, 16]),
    threads=st.integers(1, 5),
    dtype=st.sampled_from(["float32", "float16"]),
)
def test_same_bits_for_any_threads_and_memory(
    tmp_path_factory, seed, channels, width, threads, dtype
):
    folder = tmp_path_factory.mktemp("bits")
    name = f"generated:nodes=7e5,edges=3e5,channels={channels},labeled=0.01,seed={seed}"
    job = {"dataset": name, "order": 2, "dtype": dtype}
    roomy = polyprep.precompute(**job, store=folder / "a", memory="4GiB", threads=2)
    needs = needs_for(**job)
    memory = memory_needed(needs.work[0].demand(needs.process_bytes), width, threads) + 2**18
    tight = polyprep.precompute(**job, store=folder / "b", memory=memory, threads=threads)
    assert tight.plan.block_channels < roomy.plan.block_channels
    assert bits(tight) == bits(roomy)


def test_bands_are_planned_where_rows_fill_them_and_memory_allows():
    def planned(nodes, edges, gib):
        needs = needs_for(dataset=f"generated:nodes={nodes},edges={edges}")
        found = block_plan(needs, needs.work[0], Machine(int(gib * 2**30), 2))
        assert found.peak_memory_bytes <= gib * 2**30
        return found.block_channels, found.bands

    assert planned(1e6, 14.5e6, 8) == (32, 9)
    assert planned(1e6, 8e6, 8) == (16, 5)
    assert planned(1e6, 2e6, 8) == planned(1e7, 145e6, 16) == (64, 0)
    assert planned(1e6, 14.5e6, 0.8) == (16, 0)


def test_a_job_in_bands_has_the_bits_of_one_in_rows(tmp_path, monkeypatch):
    """Its last block is narrower than the others."""
    monkeypatch.setattr(grids, "_SMALL_GRAPH_GROUP", 16)
    job = {"dataset": "generated:nodes=9000,channels=48", "order": 3}
    in_rows = polyprep.precompute(**job, store=tmp_path / "a")
    monkeypatch.setattr(plan, "_BAND_BYTES", 2**18)
    in_bands = polyprep.precompute(**job, store=tmp_path / "b")
    assert in_bands.plan.block_channels == 32
    assert bits(in_bands) == bits(in_rows)
