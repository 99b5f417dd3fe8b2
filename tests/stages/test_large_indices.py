"""Positions past 2³¹. The blocks are almost all untouched pages, so this takes little memory."""

import mmap

import numpy as np

from polyprep.kernels import ingest, lanczos


def sparse_zeros(shape, dtype):
    pages = mmap.mmap(-1, int(np.prod(shape)) * np.dtype(dtype).itemsize)
    return np.frombuffer(pages, dtype).reshape(shape)


def test_rows_whose_offset_in_the_block_is_past_2_to_the_31():
    nodes, lanes = 2**24 + 9, (0,) * 128
    u, w = (sparse_zeros((nodes, 128), np.float32) for _ in range(2))
    counts, row = sparse_zeros((nodes,), np.uint32), nodes - 2
    u[nodes - 1], u[5], u[row], w[row], counts[row] = 6, 2, 1, 10, 2
    neighbors, factors = np.uint32([5, nodes - 1]), np.full((2, 128), [[3], [0.5]], np.float32)
    rows, blocks = (row, row + 1), (u, w, w)
    dot = lanczos.multiply_rows(neighbors, None, 0, rows, counts, counts, blocks, factors, lanes)
    assert set(w[row]) == {3 * (6 + 2) / 2 - 0.5 * 10}
    assert set(dot) == {7 * 1 * 2}


def test_node_ids_past_2_to_the_31():
    keys, big = np.empty(4, np.uint64), 2**32 - 2
    assert ingest.pack_edges(keys, np.array([big, 2**31]), np.array([0, big]), big + 1) == 4
    columns, rows, counts = ingest.split_keys(np.sort(keys))
    assert (rows.tolist(), counts.tolist()) == ([0, 2**31, big], [1, 1, 2])
    assert columns.tolist() == [big, big, 0, 2**31]
