"""Edges with no time of their own take that of the row which they point to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.events.clock import Clock
from polyprep.inputs.ids.collector import IdCollector
from polyprep.inputs.ids.spilled import build_index
from polyprep.inputs.memory_budget import index_bytes
from polyprep.inputs.streams import Workspace
from polyprep.inputs.tables.table import Cells, Table, WrappedTable


@dataclass(frozen=True)
class Lender:
    """A table of ids and times, such as the races that results point to."""

    name: str  # the node type, or the relation that names the table
    table: Table
    id_column: int
    time_column: int
    pointer: int  # the edge table's column that holds these ids


class _TimesById:
    def __init__(self, lender: Lender, clock: Clock, workspace: Workspace) -> None:
        table, collector, self.lender = lender.table, IdCollector(workspace.scratch), lender
        self.column = clock.column(table, lender.time_column, f"the nodes {lender.name}")
        batches = [np.empty(0)]
        for ids, cells in table.batches([lender.id_column, lender.time_column], workspace.progress):
            collector.add(ids)
            batches.append(self.column.read(cells))
        keys, self.times = collector.finish(table.name), np.concatenate(batches)
        where = f"column {table.title(lender.id_column)} of {table.name}"
        if not keys.count:
            raise InputError(f"{table.name} has no rows.")
        memory = index_bytes(workspace) // 4
        self.index = build_index(keys, keys.count, where, memory, workspace.scratch)
        if self.index.repeat is not None:
            raise InputError(f"An id is repeated in {where}, so it cannot give an edge one time.")


class BorrowedTimes(WrappedTable):
    """`table`, and as a last column the latest time of the rows that each of its own points to."""

    def __init__(
        self,
        table: Table,
        lenders: Sequence[Lender],
        drops_unknown: bool,
        clock: Clock,
        workspace: Workspace,
    ) -> None:
        super().__init__(table)
        self._sources = [_TimesById(lender, clock, workspace) for lender in lenders]
        self._drops_unknown = drops_unknown
        self.columns = (*table.columns, lenders[0].table.label(lenders[0].time_column))
        origins = dict.fromkeys(
            f"{source.column.name}, by {table.title(source.lender.pointer)}"
            for source in self._sources
        )
        later = "the later of " * (len(origins) > 1)
        self.notes = (*table.notes, f"Times of {table.name}: {later}{' and '.join(origins)}.")

    def row_count(self) -> int | None:
        return self.inner.row_count()

    def read(self, columns: Sequence[int]) -> Iterator[tuple[NDArray[np.int64], list[pa.Array]]]:
        last, pointers = len(self.inner.columns), [s.lender.pointer for s in self._sources]
        wanted = list(dict.fromkeys([*(at for at in columns if at != last), *pointers]))
        lookups = [source.index.lookup() for source in self._sources]
        if any(lookup.needs_preview for lookup in lookups):
            for _, arrays in self.inner.read(wanted):
                for lookup, pointer in zip(lookups, pointers, strict=True):
                    lookup.preview(arrays[wanted.index(pointer)])
        for rows, arrays in self.inner.read(wanted):
            values = dict(zip(wanted, arrays, strict=True))
            times, known = np.full(len(rows), np.nan), np.ones(len(rows), bool)
            for source, lookup, pointer in zip(self._sources, lookups, pointers, strict=True):
                found = lookup.find(values[pointer])
                if not self._drops_unknown and (found < 0).any():
                    cells, at = Cells(values[pointer], self, pointer, rows), int(found.argmin())
                    raise cells.error(
                        at,
                        f"{cells.shown(at)} is not in {source.index.origin}, so this edge has no "
                        "time. Correct the row, or leave out such rows with --unknown-ids drop.",
                    )
                times, known = np.fmax(times, source.times[found]), known & (found >= 0)
            values[last] = self._as_cells(times)
            yield rows[known], [values[column].filter(known) for column in columns]

    def _as_cells(self, times: NDArray[np.float64]) -> pa.Array:
        blanks = np.isnan(times)
        if self._sources[0].column.may_be_offsets:
            return pa.array(times, mask=blanks)
        ticks = np.round(np.nan_to_num(times) * 1e6).astype(np.int64)
        return pa.array(ticks, pa.timestamp("us"), mask=blanks)
