"""Positions past 2³¹. Untouched pages and linked chunks keep the memory and the disk small."""

import mmap
import os

import numpy as np

from polyprep.core.files import Location
from polyprep.engine.ingest.graph import lay_out
from polyprep.store.grids import graph_grid
from polyprep.store.matrix_shape import MatrixShape
from polyprep.views.backends.plan import BlockPlan
from polyprep.views.backends.registry import open_backend
from polyprep.views.kernels import ingest, lanczos


def sparse_zeros(shape, dtype):
    pages = mmap.mmap(-1, int(np.prod(shape)) * np.dtype(dtype).itemsize)
    return np.frombuffer(pages, dtype).reshape(shape)


def test_rows_whose_offset_in_the_block_is_past_2_to_the_31():
    nodes, lanes = 2**24 + 9, (0,) * 128
    u, w = (sparse_zeros((nodes, 128), np.float32) for _ in range(2))
    counts, row = sparse_zeros((nodes,), np.uint32), nodes - 2
    u[nodes - 1], u[5], u[row], w[row], counts[row] = 6, 2, 1, 10, 2
    neighbors, factors = np.uint32([5, nodes - 1]), np.full((2, 128), [[3], [0.5]], np.float32)
    rows, blocks = (row, counts[row : row + 1], None), (u, w, w)
    dot = np.zeros((3, 128))
    lanczos.multiply_rows(dot, neighbors, None, 0, *rows, counts, blocks, factors, lanes)
    assert set(w[row]) == {3 * (6 + 2) / 2 - 0.5 * 10}
    assert set(dot[0]) == {7 * 1 * 2}


def test_node_ids_past_2_to_the_31():
    keys, big = np.empty(4, np.uint64), 2**32 - 2
    ends, counts = (np.array([big, 2**31]), np.array([0, big])), (big + 1, big + 1)
    assert ingest.pack_edges(keys, *ends, counts, (0, 0), (True, True), True) == 4
    columns, rows, counts = ingest.split_keys(np.sort(keys))
    assert (rows.tolist(), counts.tolist()) == ([0, 2**31, big], [1, 1, 2])
    assert columns.tolist() == [big, big, 0, 2**31]


def test_a_multiply_by_a_stored_graph_of_more_than_2_to_the_31_entries(tmp_path):
    """Every chunk of neighbours is the same, so the rows' sums follow from one running sum."""
    nodes, period, random = 50_000, 2**20, np.random.default_rng(0)
    entries = 2**31 + 64 * period
    shape = MatrixShape((), nodes, nodes, 0, False, False, graph_grid(nodes, entries, False))
    arrays = lay_out(Location.of(tmp_path), shape, entries)
    offsets = np.r_[0, np.sort(random.integers(0, entries, nodes - 1)), entries]
    neighbors = random.integers(0, nodes, period, np.uint32)
    arrays.offsets.write_chunk((0,), offsets)
    arrays.neighbors.write_chunk((0,), neighbors)
    for chunk in range(1, entries // period):
        os.link(arrays.neighbors.file((0,)).url, arrays.neighbors.file((chunk,)).url)
    u = random.integers(-9, 10, (nodes, 1)).astype(np.float32)
    w = np.zeros_like(u)

    plan = BlockPlan(
        block_channels=1, threads=2, holds_graph=False, peak_memory_bytes=0, block_bytes=0
    )
    with open_backend("single", "cpu", plan) as backend:
        backend.multiply(backend.open(arrays), (u, w, w), np.float32([[1], [0]]))

    running = np.r_[0, np.cumsum(u[neighbors, 0], dtype=np.int64)]
    sums = np.diff(offsets // period * running[-1] + running[offsets % period])
    assert (offsets > 2**31).sum() > 1000
    np.testing.assert_allclose(w[:, 0], sums / np.maximum(np.diff(offsets), 1), rtol=1e-6)
