"""A label table whose rows are moments or events: each names some nodes, and may have a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import fingerprint
from polyprep.inputs.arrays.npy import FileArray
from polyprep.inputs.arrays.staging import stage
from polyprep.inputs.description import Description
from polyprep.inputs.events.clock import TimeColumn
from polyprep.inputs.ids.index import NodeIndex
from polyprep.inputs.ids.keys import PackedIds
from polyprep.inputs.streams import FeatureStream, RowTable
from polyprep.inputs.tables.join import Join
from polyprep.inputs.tables.table import Batches, Table, WrappedTable
from polyprep.inputs.workspace import Workspace

_POSITION = "(row)"
_MATCHED_ROWS = 2**20
_ROW_BYTES = 64  # a row's number, nodes, time, label and role, with the copies made on the way


@dataclass(frozen=True, kw_only=True)
class StagedRows(RowTable):
    positions: FileArray
    seconds: FileArray | None

    def nodes(self) -> NDArray[np.integer[Any]]:
        return self.positions.read()

    def times(self) -> NDArray[np.float64] | None:
        return None if self.seconds is None else self.seconds.read()


@dataclass(frozen=True)
class RowKeys:
    """Some rows of a table, in its order."""

    table: Table
    description: Description
    numbers: NDArray[np.int64]  # as the table counts them
    nodes: NDArray[np.uint32]  # (rows, ends)
    times: NDArray[np.float64] | None
    notes: list[str]  # on the rows that were dropped

    def __len__(self) -> int:
        return len(self.numbers)

    @classmethod
    def read(
        cls,
        table: Table,
        description: Description,
        indexes: Mapping[int, NodeIndex],
        time: TimeColumn | None,
        workspace: Workspace,
    ) -> "RowKeys":
        """`indexes` has each id column, with the nodes that it names."""
        first, *others = indexes.values()
        join = Join(table, first, description, workspace.progress, *others)
        numbers, nodes, times, count = [], [], [], 0
        for positions, batch in join.batches([*indexes], [] if time is None else [time.column]):
            count += len(batch[0])
            workspace.require_memory(_ROW_BYTES * count, f"The rows of {table.name}")
            numbers.append(batch[0].rows)
            nodes.append(np.stack(positions, axis=1).astype(np.uint32))
            times += [] if time is None else [time.read(batch[-1], "its history")]
        seconds = None if time is None else np.concatenate(times)
        return cls(
            table, description, np.concatenate(numbers), np.concatenate(nodes), seconds, join.notes
        )

    def part(self, kept: NDArray[np.bool_]) -> "RowKeys":
        times = None if self.times is None else self.times[kept]
        return replace(self, numbers=self.numbers[kept], nodes=self.nodes[kept], times=times)

    def keys(self) -> list[NDArray[Any]]:
        return [*self.nodes.T, *([] if self.times is None else [self.times])]

    def as_nodes(self, workspace: Workspace, **changes: Any) -> tuple[Join, Description]:
        """For the readers of node tables: these rows alone, each with its position as its id.

        The keywords replace fields of the description.
        """
        index = NodeIndex(len(self), self.table.name)
        description = replace(self.description, id_column=_POSITION, row_ids=None, **changes)
        table = _ChosenRows(self.table, self.numbers)
        return Join(table, index, description, workspace.progress), description

    def staged(
        self,
        ends: dict[str, str],
        time_name: str | None,
        features: FeatureStream | None,
        workspace: Workspace,
    ) -> StagedRows:
        name = self.table.name
        positions = stage(self.nodes, name, workspace)
        seconds = None if self.times is None else stage(self.times, name, workspace)
        states = [part and part.fingerprint for part in (positions, seconds, features)]
        return StagedRows(
            name=name,
            fingerprint=fingerprint(states, [*ends.values()]),
            count=len(self),
            ends=ends,
            time_name=time_name,
            features=features,
            positions=positions,
            seconds=seconds,
        )


class _ChosenRows(WrappedTable):
    """The rows with the ascending `numbers`, and their positions among those as a last column."""

    def __init__(self, table: Table, numbers: NDArray[np.int64]) -> None:
        super().__init__(table)
        self.columns, self._numbers = (*table.columns, _POSITION), numbers

    def row_count(self) -> int:
        return len(self._numbers)

    def read(self, columns: Sequence[int]) -> Batches:
        last = len(self.inner.columns)
        wanted = [column for column in columns if column != last] or [0]
        for rows, arrays in self.inner.read(wanted):
            positions = np.searchsorted(self._numbers, rows)
            kept = self._numbers.take(positions, mode="clip") == rows
            values = dict(zip([*wanted, last], [*arrays, pa.array(positions)], strict=True))
            chosen = [values[column] for column in columns]
            yield (rows, chosen) if kept.all() else (rows[kept], [v.filter(kept) for v in chosen])


def match_rows(wanted: Sequence[NDArray[Any]], given: Sequence[NDArray[Any]]) -> NDArray[np.int64]:
    """For each row of the key columns `wanted`, the first row of `given` that equals it, or -1."""
    from polyprep.inputs.ids.hashing import HashTable

    record = np.dtype([(f"key{at}", column.dtype) for at, column in enumerate(given)])

    def keys(columns: Sequence[NDArray[Any]]) -> PackedIds:
        records = np.empty(len(columns[0]), record)
        for at, column in enumerate(columns):
            records[f"key{at}"] = column + 0  # never -0.0
        return PackedIds(
            "str", records.view(np.uint8), record.itemsize * np.arange(len(records) + 1)
        )

    table, found = HashTable.of(keys(given))[0], np.empty(len(wanted[0]), np.int64)
    for start in range(0, len(found), _MATCHED_ROWS):
        part = slice(start, start + _MATCHED_ROWS)
        found[part] = table.find(keys([column[part] for column in wanted]))
    return found


def find_rows(
    keys: RowKeys, nodes: NDArray[Any], times: NDArray[np.float64] | None
) -> NDArray[np.signedinteger[Any]]:
    """For each stored row, its row among `keys`, or -1. Rows with equal keys pair off in order."""
    given = keys.keys()
    stored: list[Any] = [*nodes.T, times][: len(given)]
    found = match_rows([*stored, _turns(stored)], [*given, _turns(given)])
    found = np.where(found < 0, match_rows(stored, given), found)
    if (found < 0).all():
        what = "the ids" if keys.times is None else "the id and the time"
        time = keys.description.time_column
        where = "" if keys.times is None else f" Its time was taken from column {time!r}."
        raise InputError(f"No row of {keys.table.name} has {what} of a row of the store.{where}")
    return found


def _turns(keys: list[Any]) -> NDArray[np.int64]:
    """For each row, how many earlier rows equal it."""
    groups = match_rows(keys, keys)
    order, turns = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    turns[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return turns
