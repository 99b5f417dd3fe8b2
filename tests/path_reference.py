"""Path views in float64 scipy that shares no code with polyprep."""

import numpy as np
import scipy.sparse as sp


def step_matrix(pairs, shape, weights=None, both=False, square=True, loops=False, add=False):
    """Rows receive from columns. `pairs` are (sender, receiver)."""
    cells = {}
    for i, (sender, receiver) in enumerate(pairs):
        weight = 1.0 if weights is None else float(weights[i])
        if square and sender == receiver:
            continue
        for cell in [(receiver, sender), (sender, receiver)][: 1 + both]:
            cells[cell] = cells.get(cell, 0) + weight if add else max(cells.get(cell, 0), weight)
    cells |= {(node, node): 1.0 for node in range(shape[0] * (square and loops))}
    rows, columns = np.array(list(cells), int).reshape(-1, 2).T
    return sp.csr_array((list(cells.values()), (rows, columns)), shape=shape, dtype=float)


def mean(matrix, x):
    totals = matrix.sum(axis=1)
    return matrix @ x / np.where(totals > 0, totals, 1)[:, None]


def maximum(matrix, x):
    rows = np.split(matrix.indices, matrix.indptr[1:-1])
    return np.array([x[row].max(axis=0) if len(row) else 0 * x[0] for row in rows])


def along(name, signals, matrices):
    """The view `name`, at every node."""
    signal, *steps = name.removesuffix(":max").split("/")
    x = np.asarray(signals[signal], float)
    for place, step in enumerate(steps, 1):
        x = (maximum if place == len(steps) and name.endswith(":max") else mean)(matrices[step], x)
    return x


def both_ways(name, pairs, sizes, square=False, **rules):
    """A directed relation's two steps. `sizes` counts its sources, then its targets."""
    pairs = [tuple(pair) for pair in np.asarray(pairs).tolist()]
    return {
        name: step_matrix(pairs, sizes[::-1], square=square, **rules),
        f"~{name}": step_matrix([pair[::-1] for pair in pairs], sizes, square=square, **rules),
    }


def degrees(matrices, steps):
    return np.log1p(np.stack([np.diff(matrices[step].indptr) for step in steps], axis=1))


def assert_paths_match(store, signals, matrices, tolerance=1e-5):
    """Compares every view but the spectral ones, and returns how many that was."""
    names = [name for name in store.views if store.contents.views[name].operator in ("mean", "max")]
    for name in names:
        expected = along(name, signals, matrices)
        scale = np.abs(signals[name.split("/")[0]]).max(axis=0) + 1e-30
        got = store.read(view=name)
        assert got.shape == (store.rows, 1, expected.shape[1]), name
        assert (abs(got[:, 0] - expected[store.node_index]) / scale).max() <= tolerance, name
    return len(names)
