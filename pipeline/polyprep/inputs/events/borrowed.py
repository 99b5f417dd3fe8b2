"""Edges with no time of their own take that of the row which they point to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.events.clock import Clock, TimeColumn
from polyprep.inputs.ids.collector import IdCollector
from polyprep.inputs.ids.index import NodeIndex, look_up
from polyprep.inputs.ids.keyed import build_index
from polyprep.inputs.tables.table import Batches, Cells, Table, WrappedTable
from polyprep.inputs.workspace import Workspace


@dataclass(frozen=True)
class TimeTable:
    """A table of ids and times, such as the races that results point to."""

    name: str  # the node type, or the relation that names the table
    table: Table
    id_column: int
    time_column: int
    pointer: int  # the edge table's column that holds these ids

    def read(
        self, clock: Clock, workspace: Workspace
    ) -> tuple[TimeColumn, NodeIndex, NDArray[np.float64]]:
        """Its time column, an index of its ids, and the time of each."""
        table, collector, times = self.table, IdCollector(workspace.scratch), []
        column = clock.column(table, self.time_column, f"the nodes {self.name}")
        for ids, cells in table.batches([self.id_column, self.time_column], workspace.progress):
            collector.add(ids)
            times.append(column.read(cells))
        keys = collector.finish()
        if not keys.count:
            raise InputError(f"{table.name} has no rows.")
        where = f"column {table.full_title(self.id_column)}"
        index = build_index(keys, keys.count, where, workspace.index_bytes // 4)
        if index.repeat is not None:
            raise InputError(f"An id is repeated in {where}, so it cannot give an edge one time.")
        return column, index, np.concatenate(times)


class BorrowedTimes(WrappedTable):
    """`table`, and as a last column the latest time of the rows that each of its own points to."""

    def __init__(
        self,
        table: Table,
        others: Sequence[TimeTable],
        drops_unknown: bool,
        clock: Clock,
        workspace: Workspace,
    ) -> None:
        super().__init__(table)
        self._pointers, self._drops_unknown = [other.pointer for other in others], drops_unknown
        read = (other.read(clock, workspace) for other in others)
        self._time_columns, self._indexes, self._times = zip(*read, strict=True)
        self.columns = (*table.columns, others[0].table.label(others[0].time_column))
        pairs = zip(self._time_columns, self._pointers, strict=True)
        origins = dict.fromkeys(f"{column.name}, by {table.title(at)}" for column, at in pairs)
        later = "the later of " if len(origins) > 1 else ""
        self.notes = (*table.notes, f"Times of {table.name}: {later}{' and '.join(origins)}.")

    def row_count(self) -> int | None:
        return self.inner.row_count()

    def read(self, columns: Sequence[int]) -> Batches:
        last = len(self.inner.columns)
        wanted = [*self._pointers, *(column for column in columns if column != last)]

        def batches() -> Iterator[list[Cells]]:
            for rows, arrays in self.inner.read(distinct := list(dict.fromkeys(wanted))):
                yield [Cells(arrays[distinct.index(at)], self, at, rows) for at in wanted]

        for positions, batch in look_up(self._indexes, batches):
            rows = batch[0].rows
            times, known = np.full(len(rows), np.nan), np.ones(len(rows), bool)
            for number, found in enumerate(positions):
                if not self._drops_unknown:
                    batch[number].refuse(
                        found < 0,
                        f"is not in {self._indexes[number].name}, so this edge has no time. "
                        "Correct the row, or leave out such rows with --unknown-ids drop.",
                    )
                times, known = np.fmax(times, self._times[number][found]), known & (found >= 0)
            values = {cells.column: cells.values for cells in batch} | {last: self._as_cells(times)}
            yield rows[known], [values[column].filter(known) for column in columns]

    def _as_cells(self, times: NDArray[np.float64]) -> pa.Array:
        blanks = np.isnan(times)
        if self._time_columns[0].may_be_offsets:
            return pa.array(times, mask=blanks)
        ticks = np.round(np.nan_to_num(times) * 1e6).astype(np.int64)
        return pa.array(ticks, pa.timestamp("us"), mask=blanks)
