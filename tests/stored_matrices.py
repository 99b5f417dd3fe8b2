"""Small stored matrices in tiny chunks, and back ends to multiply them with."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp

from polyprep.core.files import Location
from polyprep.engine.ingest.graph import GraphStage
from polyprep.engine.ingest.sorting import Sort
from polyprep.inputs.streams import EdgeBatch, EdgeStream
from polyprep.store.arrays import StoredArray
from polyprep.store.grids import graph_grid
from polyprep.store.markers import Markers
from polyprep.store.matrices import GraphArrays
from polyprep.store.matrix_shape import MatrixShape, Placement
from polyprep.views.backends.plan import BlockPlan
from polyprep.views.backends.registry import open_backend

UNWATCHED = SimpleNamespace(advance=lambda amount=0: None, threads=1)


def random_matrix(rows=90, columns=700, weighted=True):
    """Rows without entries at both ends, hubs that span chunks, and a row of zero weight."""
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 9, rows)
    counts[[0, 1, 5, 6, 30, 31, 60, -1]] = 0, 0, 690, 300, 0, 280, 3, 0
    neighbors = np.concatenate([np.sort(rng.choice(columns, n, replace=False)) for n in counts])
    offsets = np.r_[0, np.cumsum(counts)]
    weights = rng.uniform(0.1, 3, len(neighbors)) if weighted else np.ones(len(neighbors))
    weights[offsets[60] : offsets[61]] *= not weighted
    return sp.csr_array((weights.astype(np.float32), neighbors, offsets), (rows, columns))


def store_matrix(folder, matrix, weighted, chunk=320, chunk_rows=64):
    def stored(name, values, dtype, size):
        array = StoredArray(Location.of(folder) / name, values.shape, (size,), dtype)
        for number in range(array.count()):
            array.write_chunk((number,), values[array.span(number)])
        return array

    return GraphArrays(
        stored("offsets", matrix.indptr, "int64", chunk_rows),
        stored("neighbors", matrix.indices, "uint32", chunk),
        stored("weights", matrix.data, "float32", chunk) if weighted else None,
        stored("degrees", matrix.sum(axis=1), "float32", chunk_rows) if weighted else None,
        matrix.shape[1],
    )


def backend_for(precision, device="cpu", advance=lambda values: None, **changes):
    plan = {"block_channels": 4, "threads": 2, "holds_graph": False} | changes
    return open_backend(
        precision, device, BlockPlan(peak_memory_bytes=0, block_bytes=0, **plan), advance
    )


def one_step(backend, operation, arrays, x, rows=None):
    """`mean` or `maximum` of x, written over a block that holds other values."""
    matrix, (_, width) = backend.open(arrays), x.shape
    height = matrix.rows if rows is None else len(rows)
    source, out = backend.zeros([len(x), height], width)
    backend.put(source, x, 0, 0, np.zeros(width), np.ones(width))
    backend.put(out, np.full((height, width), 7.0), 0, 0, np.zeros(width), np.ones(width))
    getattr(backend, operation)(matrix, source, out, rows)
    return backend.take(out, slice(None), slice(None))


def expected_step(operation, matrix, x):
    if operation == "mean":
        totals = matrix.sum(axis=1, dtype=float)[:, None]
        return matrix @ x.astype(float) / np.where(totals > 0, totals, 1)
    rows = np.split(matrix.indices, matrix.indptr[1:-1])
    return np.array([x[row].max(axis=0) if len(row) else 0 * x[0] for row in rows])


def hub_edges(count=60_000, nodes=20_000):
    """Edges and weights, with repeats, self loops, and a hub that has a third of the edges."""
    rng = np.random.default_rng(0)
    edges = rng.integers(0, nodes, (2, count))
    edges[0, ::3], edges[:, 1::50], edges[:, -1] = 77, edges[:, 2::50] // 1000, (0, nodes - 1)
    return edges, (10 ** rng.uniform(-6, 6, count)).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class _HubEdges(EdgeStream):
    def batches(self, start, stop):
        edges, weights = hub_edges()
        yield EdgeBatch(*edges[:, start:stop], weights[start:stop] if self.weighted else None)


def sorted_graph(folder, plan, weighted, adds, nodes=20_000):
    """The folder of a graph stage on `hub_edges`, in eight runs."""
    stream = _HubEdges(name="hub", fingerprint="", count=60_000, weighted=weighted)
    placement = Placement("edges", stream.count, (nodes, nodes), (0, 0), (True, True), True)
    grid = graph_grid(nodes, 2 * stream.count, weighted) | {"run_edges": 8000}
    shape = MatrixShape((placement,), nodes, nodes, 0, weighted, adds, grid)
    sort = Sort(shape, {"edges": stream}, Location.of(folder / "sort"), plan)
    for phase in GraphStage("graph", sort, Markers(Location.of(folder / "graph"))).phases():
        for marker in (marker for task in phase.tasks for marker in task.make(UNWATCHED)):
            phase.markers.write(marker)
    return folder / "graph"


def graph_files(folder):
    chunks = {str(file.relative_to(folder)): file.read_bytes() for file in folder.glob("*/c.*")}
    assert chunks
    return chunks
