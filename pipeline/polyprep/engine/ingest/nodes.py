"""A nodes stage: a type's ids and, for the target, its kept nodes with their labels and splits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import digest
from polyprep.core.errors import InputError
from polyprep.engine.ingest.batches import row_cutter
from polyprep.engine.ingest.costs import IngestCost, batches_bytes
from polyprep.inputs.labels import is_labeled
from polyprep.inputs.source import NodeType, Source
from polyprep.inputs.streams import LabelStream
from polyprep.store.arrays import TEXT, Receipt, StoredArray
from polyprep.store.contents import Contents
from polyprep.store.grids import SPAN_ROWS, Grid
from polyprep.store.markers import Marker, Markers
from polyprep.store.rows import Rows
from polyprep.store.tasks import Phase, Task, Watch
from polyprep.views.rows.ordering import in_order

Kept = NDArray[np.int64] | None  # None is all nodes
_ORDERING_BYTES = 32  # for each row of a label table


@dataclass(frozen=True)
class KeptNodes:
    """What the plan needs to know about the nodes."""

    rows: int
    fingerprint: str  # of the kept positions alone, so that new labels on them keep the basis
    largest_split: int
    labeled_left_out: int = 0


def survey_nodes(source: Source, only_labeled: bool) -> KeptNodes:
    """Also checks the labels and splits, which is cheap beside the work that follows."""
    largest = 0
    if source.splits is not None:
        roles = (source.splits.roles(n, _count(source)) for n in range(source.splits.count))
        largest = max(int(np.count_nonzero(each)) for each in roles)
    if source.rows is not None:
        rows = _table_rows(source, only_labeled)
        return KeptNodes(len(rows.nodes), digest(rows.nodes, rows.times, rows.places), largest)
    if (kept := _kept(source, only_labeled)) is None:
        return KeptNodes(source.nodes, "all", largest)
    left_out = 0
    if source.selection is not None and source.labels is not None:
        left_out = len(np.setdiff1d(labeled_nodes(source.labels, source.nodes), kept, True))
    return KeptNodes(len(kept), digest(kept), largest, left_out)


def _count(source: Source) -> int:
    """Of what its labels and splits belong to: nodes, or the rows of its label table."""
    return source.nodes if source.rows is None else source.rows.count


def _table_rows(source: Source, only_labeled: bool) -> Rows:
    """The kept rows of a label table, in the order of their first node and their time."""
    assert source.rows is not None
    nodes, times = source.rows.nodes(), source.rows.times()
    places = in_order(nodes[:, 0].astype(np.uint64), times).astype(np.int64)
    if source.selection is not None:
        places = places[np.isin(nodes[places, 0], source.selection.read())]
    elif (kept := _kept(source, only_labeled)) is not None:
        places = places[np.isin(places, kept)]
    if not len(places):
        raise InputError(f"{source.rows.name} leaves no row to keep. Check --nodes and --until.")
    return Rows(nodes[places].astype(np.int64), None if times is None else times[places], places)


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
        kept, name = labeled_nodes(source.labels, _count(source)), source.labels.name
    if not len(kept):
        raise InputError(f"{name} leaves no node to keep. Check it, or use --nodes all.")
    return None if len(kept) == _count(source) else kept


def nodes_cost(contents: Contents, largest_split: int) -> IngestCost:
    nodes, rows, info = contents.target_nodes, contents.rows, contents.label_info
    task = nodes + (0 if rows == nodes else 16 * rows) + 16 * largest_split
    each = 8 + 4 * (len(info.columns) if info else 0) + contents.splits + 8 * contents.has_times
    if (table := contents.row_table) is not None:
        each += 8 + 8 * len(table.ends)
        task = table.count * (each + _ORDERING_BYTES)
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
        if source and source.rows is not None:
            ends = len(source.rows.ends)
            layout["ends"] = (rows, ends), (chunk, ends), "int64", ("row", "end")
            layout["places"] = (rows,), (chunk,), "int64", ("row",)
        if source and source_has_times(source):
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
        count, columns = _count(source), dict[str, Iterator[NDArray[Any]]]()
        pick: Callable[[Iterator[NDArray[Any]]], Iterator[NDArray[Any]]]
        if source.rows is None:
            pick = partial(only_kept, kept=_kept(source, self.only_labeled))
            starts = range(0, count, SPAN_ROWS)
            columns["index"] = pick(np.arange(at, min(at + SPAN_ROWS, count)) for at in starts)
            if source.times is not None:
                columns["times"] = pick(source.times.batches(0, count))
        else:
            rows = _table_rows(source, self.only_labeled)
            pick = partial(_at_places, places=rows.places)
            own = {"index": rows.nodes[:, 0], "ends": rows.nodes, **rows._asdict()}
            columns = {name: iter([own[name]]) for name in self.arrays if name in own}
        if source.labels is not None:
            columns["labels"] = pick(source.labels.batches(0, count))
        files = [
            f for name in columns for f in _write_rows(self.arrays[name], columns[name], watch)
        ]
        if source.splits is not None:
            for n in range(source.splits.count):
                roles = pick(iter([source.splits.roles(n, count)[:, None]]))
                files += _write_rows(self.arrays["splits"], roles, watch, n)
        return files


def source_has_times(source: Source) -> bool:
    """Whether its rows have times: their own, or when their nodes appeared."""
    return source.times is not None if source.rows is None else source.rows.time_name is not None


def _at_places(batches: Iterator[NDArray[Any]], places: Kept) -> Iterator[NDArray[Any]]:
    yield np.concatenate(list(batches))[places]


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
