"""Float64 mathematics in scipy that shares no code with polyprep, and small inputs for it."""

import hashlib
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import polyprep
from polyprep.store.folder import StoreFolder


def operator(edges, nodes, self_loops=False, weights=None, add=False):
    source, target = np.asarray(edges, np.int64)
    weights = np.ones(len(source)) if weights is None else np.asarray(weights, float)
    keep = source != target
    pairs = np.sort(np.stack([source[keep], target[keep]]), axis=0)
    distinct, which = np.unique(pairs[0] * nodes + pairs[1], return_inverse=True)
    merged = np.zeros(len(distinct))
    (np.add if add else np.maximum).at(merged, which, weights[keep])
    a = sp.coo_array((merged, np.divmod(distinct, nodes)), shape=(nodes, nodes)).tocsr()
    a = a + a.T + self_loops * sp.eye_array(nodes)
    degree = a.sum(axis=1)
    root = sp.diags_array(np.where(degree > 0, degree, 1) ** -0.5)
    return (root @ a @ root).tocsr()


def gram_schmidt(p, x, order):
    """The vectors as (nodes, order+1, channels), and each one's length before it was scaled."""
    vectors, lengths = np.zeros((order + 1, *x.shape)), np.zeros((order + 1, x.shape[1]))
    w = x.astype(float)
    for k in range(order + 1):
        for earlier in 2 * list(vectors[:k]):
            w = w - earlier * np.einsum("nc,nc->c", earlier, w)
        lengths[k] = np.linalg.norm(w, axis=0)
        np.divide(w, lengths[k], out=vectors[k], where=lengths[k] > (1e-5 if k else 0))
        w = p @ vectors[k]
    return vectors.transpose(1, 0, 2), lengths


def powers(p, x, order):
    terms = [x.astype(float)]
    for _ in range(order):
        terms.append(p @ terms[-1])
    return np.stack(terms, axis=1)


def worst_vector_error(got, expected):
    return np.linalg.norm(got - expected, axis=0).max()


def random_input(nodes=300, edges=1500, channels=5, seed=0):
    rng = np.random.default_rng(seed)
    return rng.integers(0, nodes, (2, edges)), rng.standard_normal((nodes, channels), np.float32)


def save_input(folder, edges, features, **others):
    """Writes npy files, and returns the options that precompute them into `folder`."""
    options = {"store": Path(folder) / "store.zarr"}
    for name, values in {"edges": edges, "features": features, **others}.items():
        options[name] = Path(folder) / f"{name}.npy"
        np.save(options[name], values)
    return options


def as_flags(options):
    pairs = ((f"--{name.replace('_', '-')}", value) for name, value in options.items())
    return [str(part) for pair in pairs for part in pair if part is not True]


def precomputed(folder, edges, features, **options):
    return polyprep.open_store(polyprep.precompute(**save_input(folder, edges, features) | options))


def bits(path):
    """A digest of everything that the views' stages store."""
    store = polyprep.open_store(path)
    first = StoreFolder.open(path).spectral_view()
    parts = first.read_stored(), store.gamma, store.sqrt_beta, first.polynomials.norms
    parts += (store.node_index,)
    parts += tuple(store.read(view=name) for name in store.views[1:])
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()


def redone(result):
    return {stage.name: stage.units - stage.reused for stage in result.stages}


def interrupt_at(task):
    def listen(event):
        if getattr(event, "task", "") == task:
            raise KeyboardInterrupt

    return listen
