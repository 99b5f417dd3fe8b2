"""The CUDA back end's steps along a matrix, against scipy."""

import tracemalloc

import numpy as np
import pytest

import polyprep
from polyprep.views.backends.matrix import Chunk
from stored_matrices import backend_for, expected_step, one_step, random_matrix, store_matrix

pytestmark = pytest.mark.usefixtures("cuda")
X = np.random.default_rng(1).normal(size=(700, 4)).astype(np.float16) - 1


@pytest.mark.parametrize(
    ("operation", "precision", "weighted"),
    [("mean", "single", True), ("mean", "half", False), ("maximum", "half", True)],
)
def test_a_step_matches_scipy_at_all_rows_and_at_some(tmp_path, operation, precision, weighted):
    matrix, counted, kept = random_matrix(weighted=weighted), [], np.array([0, 6, 7, 60, 89])
    arrays = store_matrix(tmp_path, matrix, weighted)
    with backend_for(precision, "cuda", counted.append) as backend:
        whole, some = (one_step(backend, operation, arrays, X, rows) for rows in (None, kept))
    error = 1e-3 if precision == "half" else 1e-6
    np.testing.assert_allclose(whole, expected_step(operation, matrix, X), error, 1e-6)
    assert np.array_equal(some, whole[kept])
    assert sum(counted) == 2 * 4 * matrix.nnz


def test_a_wrong_result_stops_the_first_pass(tmp_path):
    arrays = store_matrix(tmp_path, random_matrix(), weighted=True, chunk=4096)
    with backend_for("single", "cuda", device_holds_graph=True) as backend:
        matrix, (source, out) = backend.open(arrays), backend.zeros([700, 90], 4)
        backend.put(source, X, 0, 0, np.zeros(4), np.ones(4))
        backend.maximum(matrix, source, out)
        backend._reader.held[matrix][0].weights[3] += 0.01  # as a card with bad memory would
        with pytest.raises(polyprep.PolyprepError, match=r"differs from the CPU's on 1 of 90"):
            backend.mean(matrix, source, out)


def test_a_chunk_of_mostly_empty_rows_is_laid_out_in_little_memory():
    from polyprep.views.backends.slabs import _segments

    counts = (np.arange(100_000) % 100 == 0).astype(np.uint32)
    chunk = Chunk(np.zeros(counts.sum(), np.uint32), None, 0, 2**31, counts, counts)
    tracemalloc.start()
    segments = _segments(chunk, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert segments.short_rows[1].tolist() == [1, 1, 2**31 + 100]
    assert peak < 45 * len(counts)
