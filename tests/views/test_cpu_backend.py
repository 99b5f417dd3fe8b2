"""The CPU back end's steps along a matrix, against scipy."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp

from polyprep.views.backends import banding, tiling
from stored_matrices import backend_for, expected_step, one_step, random_matrix, store_matrix

X = np.random.default_rng(1).normal(size=(700, 4)).astype(np.float16) - 1


@pytest.mark.parametrize("operation", ["mean", "maximum"])
@pytest.mark.parametrize(("precision", "weighted"), [("single", True), ("half", False)])
def test_a_step_matches_scipy_at_all_rows_and_at_some(tmp_path, operation, precision, weighted):
    matrix, counted = random_matrix(weighted=weighted), []
    arrays = store_matrix(tmp_path, matrix, weighted)
    with backend_for(precision, advance=counted.append) as backend:
        whole = one_step(backend, operation, arrays, X)
        error = 1e-3 if precision == "half" else 1e-6
        np.testing.assert_allclose(whole, expected_step(operation, matrix, X), error, 1e-6)
        for rows in [5], [0, 6, 7, 31, 60, 89], range(90), range(0, 90, 2), []:
            kept = np.array(rows, np.int64)
            assert np.array_equal(one_step(backend, operation, arrays, X, kept), whole[kept])
    assert sum(counted) == 6 * 4 * matrix.nnz


def test_chunks_without_a_kept_row_are_not_read(tmp_path):
    matrix = random_matrix()
    arrays = store_matrix(tmp_path, matrix, weighted=True)
    arrays.neighbors.file((1,)).remove()
    with backend_for("single") as backend:
        found = one_step(backend, "mean", arrays, X, np.array([3, 80]))
    np.testing.assert_allclose(found, expected_step("mean", matrix, X)[[3, 80]], 1e-6, 1e-6)


@pytest.mark.parametrize("operation", ["mean", "maximum"])
def test_a_matrix_without_entries_gives_zeros(tmp_path, operation):
    arrays = store_matrix(tmp_path, sp.csr_array((5, 700), dtype=np.float32), weighted=True)
    with backend_for("single") as backend:
        assert not one_step(backend, operation, arrays, X).any()


@pytest.mark.parametrize(("precision", "weighted"), [("single", True), ("half", False)])
def test_tiles_give_the_bits_of_rows(tmp_path, monkeypatch, precision, weighted):
    """Some rows are long, most are empty, and a chunk has more of them than a tile."""
    nodes, random = 300_000, np.random.default_rng(0)
    rows = np.r_[random.integers(0, nodes, 40_000) // 5 * 5, [7] * 256, [8] * 257, [9] * 3000]
    values = random.uniform(0.1, 3, len(rows)).astype(np.float32)
    columns = random.choice(nodes, len(rows), replace=False)
    matrix = sp.csr_array((values if weighted else values**0, (rows, columns)), (nodes, nodes))
    arrays = store_matrix(tmp_path, matrix, weighted, chunk=1000, chunk_rows=nodes + 1)
    x, factors = random.normal(size=(nodes, 4)).astype(np.float16), np.float32([[1] * 4, [0] * 4])
    monkeypatch.setattr(tiling, "TILE_SUM_BYTES", 2**15)
    found = []
    for tries_tiles in False, True:
        with backend_for(precision, tries_tiles=tries_tiles) as backend:
            u, w = backend.zeros([nodes, nodes], 4)
            u[:] = x
            found.append((backend.multiply(backend.open(arrays), (u, w, w), factors), w.copy()))
    np.testing.assert_equal(*found)
    np.testing.assert_allclose(found[1][1], expected_step("mean", matrix, x), 1e-3, 1e-5)


@pytest.mark.parametrize(("precision", "weighted"), [("single", True), ("half", False)])
@pytest.mark.parametrize("bands_win", [True, False])
def test_bands_give_the_bits_of_rows(tmp_path, monkeypatch, precision, weighted, bands_win):
    """Hubs span whole chunks, some rows are empty, and the longest short row lies in one band."""
    matrix = sp.vstack([random_matrix(696, 800, weighted), sp.csr_array((104, 800))]).tolil()
    matrix[700, :256], matrix[701, :257], matrix[702, 799] = 1, 1, 1
    matrix = sp.csr_array(matrix, dtype=np.float32)
    arrays = store_matrix(tmp_path, matrix, weighted, chunk=300)
    x, factors = np.resize(X, (800, 4)), np.float32([[1] * 4, [0.5] * 4])
    # Bands read this clock more often than rows do, so its direction decides the trial.
    clock = SimpleNamespace(perf_counter=count(step=-1 if bands_win else 1).__next__)
    monkeypatch.setattr(banding, "time", clock)
    found = {0: [], 3: []}
    for bands, passes in found.items():
        with backend_for(precision, holds_graph=True, bands=bands, threads=1) as backend:
            graph, (u, w) = backend.open(arrays), backend.zeros([800, 800], 4)
            u[:] = x
            for _ in range(6):
                passes.append((backend.multiply(graph, (u, w, w), factors), w.copy()))
                u, w = w, u
    np.testing.assert_equal(found[3], found[0])
    assert isinstance(backend._ways[graph], banding.InBands) == bands_win
    twice = expected_step("mean", matrix, expected_step("mean", matrix, x)) - 0.5 * x
    np.testing.assert_allclose(found[3][1][1], twice, 2e-3, 2e-3)
