"""A nodes stage: a type's ids and, for the target, its kept nodes with their labels and splits."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.engine.ingest.batches import row_cutter
from polyprep.engine.ingest.costs import IngestCost, batches_bytes
from polyprep.inputs.labels import is_labeled
from polyprep.inputs.roles import node_roles
from polyprep.inputs.streams import LabelStream, NodeType, Source
from polyprep.store.arrays import TEXT, Receipt, StoredArray
from polyprep.store.contents import Contents
from polyprep.store.grids import SPAN_ROWS, Grid
from polyprep.store.markers import Marker, Markers
from polyprep.store.tasks import Phase, Task, Watch

Kept = NDArray[np.int64] | None  # None is all nodes


@dataclass(frozen=True)
class KeptNodes:
    """What the plan needs to know about the nodes."""

    rows: int
    fingerprint: str  # of the kept positions alone, so that new labels on them keep the basis
    largest_split: int
    labeled_left_out: int = 0


def survey_nodes(source: Source, only_labeled: bool) -> KeptNodes:
    """Also checks the labels and splits, which is cheap beside the work that follows."""
    kept, largest = _kept(source, only_labeled), 0
    if source.splits is not None:
        splits = range(source.splits.count)
        largest = max(
            int(np.count_nonzero(node_roles(source.splits, n, source.nodes))) for n in splits
        )
    if kept is None:
        return KeptNodes(source.nodes, "all", largest)
    left_out = 0
    if source.selection is not None and source.labels is not None:
        left_out = len(np.setdiff1d(labeled_nodes(source.labels, source.nodes), kept, True))
    return KeptNodes(len(kept), hashlib.sha256(kept.tobytes()).hexdigest(), largest, left_out)


def labeled_nodes(labels: LabelStream, nodes: int) -> NDArray[np.int64]:
    parts, start = [], 0
    for batch in labels.batches(0, nodes):
        parts.append(start + np.flatnonzero(is_labeled(batch)))
        start += len(batch)
    return np.concatenate(parts)


def _kept(source: Source, only_labeled: bool) -> Kept:
    if source.selection is not None:
        kept, name = source.selection.read(), source.selection.name
    elif not only_labeled:
        return None
    elif source.labels is None:
        raise InputError("--nodes labeled needs labels. Give --labels, or use --nodes all.")
    else:
        kept, name = labeled_nodes(source.labels, source.nodes), source.labels.name
    if not len(kept):
        raise InputError(f"{name} leaves no node to keep. Check it, or use --nodes all.")
    return None if len(kept) == source.nodes else kept


def nodes_cost(contents: Contents, largest_split: int) -> IngestCost:
    nodes, rows, info = contents.target_nodes, contents.rows, contents.label_info
    task = nodes + (0 if rows == nodes else 16 * rows) + 16 * largest_split
    each = 8 + 4 * (len(info.columns) if info else 0) + contents.splits + 8 * contents.has_times
    return IngestCost(task + batches_bytes(8 * nodes), rows * each)


@dataclass(frozen=True)
class NodeStage:
    name: str
    node_type: NodeType
    source: Source | None  # None for a type that is not the target, which has only its ids
    only_labeled: bool
    rows: int
    grid: Grid
    markers: Markers

    @property
    def arrays(self) -> dict[str, StoredArray]:
        source, ids = self.source, self.node_type.ids
        rows, chunk = self.rows, self.grid["chunk_rows"]
        layout: dict[str, Any] = {}
        if source is not None:
            layout["index"] = (rows,), (chunk,), "int64", ("row",)
        if source and source.labels is not None:
            columns, dtype = len(source.labels.info.columns), source.labels.dtype
            chunks = self.grid["label_chunk_rows"], columns
            layout["labels"] = (rows, columns), chunks, dtype, ("row", "column")
        if source and source.splits is not None:
            layout["splits"] = (rows, source.splits.count), (chunk, 1), "int8", ("row", "split")
        if source and source.times is not None:
            layout["times"] = (rows,), (chunk,), "float64", ("row",)
        if ids is not None:
            dtype, chunk = TEXT if ids.dtype == "str" else ids.dtype, self.grid["id_chunk_rows"]
            layout["ids"] = (self.node_type.count,), (chunk,), dtype, ("node",)
        folder = self.markers.folder
        return {name: StoredArray(folder / name, *about) for name, about in layout.items()}

    def phases(self) -> Iterator[Phase]:
        if not self.markers.finished():
            tasks = [Task(self.rows, self._write) for _ in self.markers.missing(1)]
            yield Phase(self.name, self.name, "rows", self.rows, self.markers, tasks)
            self.markers.finish(["0"], self.arrays.values())

    def _write(self, watch: Watch) -> Iterator[Marker]:
        files = [] if self.source is None else self._write_kept(self.source, watch)
        if (ids := self.node_type.ids) is not None:
            files += _write_rows(self.arrays["ids"], ids.batches(0, self.node_type.count), watch)
        yield Marker("0", files)

    def _write_kept(self, source: Source, watch: Watch) -> list[Receipt]:
        arrays, kept = self.arrays, _kept(source, self.only_labeled)
        starts = range(0, source.nodes, SPAN_ROWS)
        positions = (np.arange(at, min(at + SPAN_ROWS, source.nodes)) for at in starts)
        files = _write_rows(arrays["index"], only_kept(positions, kept), watch)
        for name, stream in ("labels", source.labels), ("times", source.times):
            if stream is not None:
                files += _write_rows(
                    arrays[name], only_kept(stream.batches(0, source.nodes), kept), watch
                )
        if source.splits is not None:
            for n in range(source.splits.count):
                roles = iter([node_roles(source.splits, n, source.nodes)[:, None]])
                files += _write_rows(arrays["splits"], only_kept(roles, kept), watch, n)
        return files


def only_kept(batches: Iterator[NDArray[Any]], kept: Kept) -> Iterator[NDArray[Any]]:
    start = 0
    for batch in batches:
        if kept is None:
            yield batch
        else:
            yield batch[kept[slice(*np.searchsorted(kept, [start, start + len(batch)]))] - start]
        start += len(batch)


def _write_rows(
    array: StoredArray, batches: Iterator[NDArray[Any]], watch: Watch, column: int = 0
) -> list[Receipt]:
    cutter, files = row_cutter(array.location.name, batches), []
    for chunk in range(array.count()):
        span, dtype = array.span(chunk), object if array.dtype == TEXT else array.dtype
        values = cutter.fill(
            np.empty((span.stop - span.start, *array.chunks[1:]), dtype), span.start
        )
        files.append(array.write_chunk((chunk, column)[: len(array.shape)], values))
        watch.advance()
    return files
