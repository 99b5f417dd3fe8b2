"""What the benchmarks work on: generated graphs, as npy files or in a store, and back ends."""

import os
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

import polyprep
from polyprep.inputs.named.generator import GeneratedGraph
from polyprep.store.folder import StoreFolder
from polyprep.views.backends.interface import Backend
from polyprep.views.backends.plan import BlockPlan
from polyprep.views.backends.registry import open_backend


def stored_graph(nodes: int, folder: str) -> StoreFolder:
    """A generated graph, in a store without hops."""
    name = f"generated:nodes={nodes},channels=1"
    return StoreFolder.open(polyprep.precompute(dataset=name, store=folder, order=0))


def papers100m(scale: float) -> GeneratedGraph:
    """A generated graph of ogbn-papers100M's shape, or of a fraction of it."""
    sizes = f"nodes={round(111_059_956 * scale)},edges={round(1_615_685_872 * scale)}"
    return GeneratedGraph.parse(f"generated:{sizes},channels=128,classes=172,labeled=0.014")


def backend(precision: str, device: str, width: int, **changes: bool) -> Backend:
    """A back end on all cores, to which the graph streams unless `changes` say otherwise."""
    plan = {"block_channels": width, "threads": os.cpu_count(), "holds_graph": False} | changes
    return open_backend(precision, device, BlockPlan(peak_memory_bytes=0, block_bytes=0, **plan))


def save_graph(folder: Path, graph: GeneratedGraph) -> list[object]:
    """As npy files. Returns the flags that read them."""
    source, nodes = graph.source(), graph.nodes
    edges = open_memmap(folder / "edges.npy", "w+", np.int64, (2, source.edges.count))
    pairs = (np.stack(batch[:2], axis=1) for batch in source.edges.batches(0, source.edges.count))
    _fill(edges.T, pairs)
    features = open_memmap(folder / "features.npy", "w+", np.float32, (nodes, graph.channels))
    _fill(features, source.features.batches(0, nodes, folder))
    np.save(folder / "labels.npy", np.concatenate(list(source.labels.batches(0, nodes)))[:, 0])
    os.sync()
    files = [(f"--{part}", folder / f"{part}.npy") for part in ("edges", "features", "labels")]
    return [word for pair in files for word in pair] + ["--nodes", "labeled"]


def _fill(out: np.ndarray, batches) -> None:
    at = 0
    for batch in batches:
        out[at : at + len(batch)] = batch
        at += len(batch)
