"""A store's v_1 and v_2 on sampled rows, worked out again from a generated graph's source.

Only the recurrence's scalars, which are sums over all nodes, come from the store.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import polyprep
from polyprep.inputs.named.generator import GeneratedGraph
from polyprep.store.folder import StoreFolder

SAMPLED_ROWS, _SCAN_EDGES = 48, 2**24
ERRORS = {"single": 1e-4, "half": 1e-2}


def neighbours(graph: GeneratedGraph, nodes: np.ndarray) -> np.ndarray:
    """The distinct (node, neighbour) pairs of `nodes`, as two rows, from a pass over the edges."""
    wanted, edges = np.zeros(graph.nodes, bool), graph.source().edges
    wanted[nodes] = True

    def scan(start: int) -> np.ndarray:
        found = []
        for a, b, _ in edges.batches(start, min(start + _SCAN_EDGES, edges.count)):
            for row, column in (a, b), (b, a):
                hits = np.flatnonzero(wanted[row] & (row != column))
                found.append(row[hits] * graph.nodes + column[hits])
        return np.concatenate(found)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        keys = np.sort(np.concatenate(list(pool.map(scan, range(0, edges.count, _SCAN_EDGES)))))
    return np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], graph.nodes))


def first_vectors(graph: GeneratedGraph, store: polyprep.Store, nodes: np.ndarray) -> np.ndarray:
    """v_1 and v_2 at `nodes`, as (nodes, 2, channels)."""
    import scipy.sparse as sp

    pairs = neighbours(graph, np.union1d(nodes, neighbours(graph, nodes)[1]))
    reached = np.union1d(nodes, pairs)
    counted = np.searchsorted(reached, neighbours(graph, reached)[0])
    root = np.maximum(np.bincount(counted, minlength=len(reached)), 1) ** -0.5
    rows, columns = np.searchsorted(reached, pairs)
    p = sp.csr_array((root[rows] * root[columns], (rows, columns)), (len(reached),) * 2)
    features, channels = graph.features(), slice(0, graph.channels)
    x = np.concatenate([features.block(slice(n, n + 1), channels) for n in reached.tolist()])
    gamma, sqrt_beta = store.gamma, store.sqrt_beta
    v0 = x / sqrt_beta[0]
    v1 = (p @ v0 - gamma[0] * v0) / sqrt_beta[1]  # right only at `nodes` and their neighbours
    v2 = (p @ v1 - gamma[1] * v1 - sqrt_beta[1] * v0) / sqrt_beta[2]
    return np.stack([v1, v2], axis=1)[np.searchsorted(reached, nodes)]


def check(graph: GeneratedGraph, store: polyprep.Store) -> dict:
    rows = np.linspace(0, store.rows - 1, SAMPLED_ROWS).astype(int)
    nodes = store.node_ids[rows]
    expected = first_vectors(graph, store, nodes)
    errors = np.linalg.norm(store.read(order=2, rows=rows)[:, 1:] - expected, axis=2)
    worst = (errors / np.linalg.norm(expected, axis=2)).max(axis=0)
    assert worst.max() < ERRORS[store.contents.precision], worst
    far = int((StoreFolder.open(store).matrix().offsets.read(nodes) > 2**31).sum())
    return {"rows": len(rows), "rows past entry 2^31": far, "worst errors": worst.tolist()}
