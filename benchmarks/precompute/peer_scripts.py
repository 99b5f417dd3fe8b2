"""The usual ways to do the job, each run by peers.py as a process of its own.

python -m benchmarks.precompute.peer_scripts pyg|torch|graphblas FOLDER ORDER cpu|cuda
"""

import sys
import warnings
from pathlib import Path

import numpy as np


def with_pyg(edges, x, kept, order, device):
    import torch
    from torch_geometric.data import Data
    from torch_geometric.transforms import SIGN
    from torch_geometric.utils import to_undirected

    edge_index = to_undirected(torch.from_numpy(edges).to(device), num_nodes=len(x))
    data = SIGN(order)(Data(x=torch.from_numpy(x).to(device), edge_index=edge_index))
    return [data[f"x{k or ''}"][kept].cpu().numpy() for k in range(order + 1)]


def normalized(edges, nodes):
    import scipy.sparse as sp

    a = sp.coo_array((edges[0] != edges[1], edges.astype(np.int32)), shape=(nodes, nodes)).tocsr()
    a = (a + a.T).astype(np.float32)
    scale = np.maximum(np.diff(a.indptr), 1, dtype=np.float32) ** -0.5
    a.data = np.repeat(scale, np.diff(a.indptr)) * scale[a.indices]
    return a


def graphblas_multiply(p):
    """A function that gives p @ x by SuiteSparse:GraphBLAS, in place and without copies."""
    import graphblas as gb

    matrix, spare = gb.io.from_scipy_sparse(p), []

    def multiply(x):
        out = spare.pop() if spare else np.empty_like(x)
        out.fill(0)
        source, total = (gb.Matrix.ss.import_fullr(part, take_ownership=True) for part in (x, out))
        total(accum=gb.binary.plus) << matrix.mxm(source, gb.semiring.plus_times)
        x, out = (part.ss.unpack("fullr")["values"] for part in (source, total))
        spare.append(x)
        return out

    return multiply


def with_graphblas(edges, x, kept, order, device):
    multiply, rows = graphblas_multiply(normalized(edges, len(x))), [x[kept]]
    for _ in range(order):
        x = multiply(x)
        rows.append(x[kept])
    return rows


def with_torch(edges, x, kept, order, device):
    """Lanczos. On the CPU, torch's sparse multiply is MKL's."""
    import torch

    a = normalized(edges, len(x))
    p = torch.sparse_csr_tensor(*map(torch.from_numpy, (a.indptr, a.indices, a.data)), a.shape)
    p, v = p.to(device), torch.from_numpy(x).to(device)
    v /= v.square().sum(0).sqrt()
    before, length, rows = torch.zeros_like(v), torch.zeros_like(v[0]), [v[kept].cpu().numpy()]
    for _ in range(order):
        w = (p @ v).addcmul_(before, length, value=-1)
        w.addcmul_(v, (w * v).sum(0), value=-1)
        length = w.square().sum(0).sqrt()
        before, v = v, w.div_(length)
        rows.append(v[kept].cpu().numpy())
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    name, folder = sys.argv[1], Path(sys.argv[2])
    run = {"pyg": with_pyg, "torch": with_torch, "graphblas": with_graphblas}[name]
    edges, x, labels = (np.load(folder / f"{part}.npy") for part in ("edges", "features", "labels"))
    rows = run(edges, x, np.flatnonzero(~np.isnan(labels)), int(sys.argv[3]), sys.argv[4])
    np.save(folder / f"{name}.npy", np.stack(rows, axis=1))
