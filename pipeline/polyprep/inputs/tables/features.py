"""A feature table, parsed once and staged where the workers can stream its channels."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import quiet
from polyprep.core.files import Location, fingerprint
from polyprep.core.sizes import counted
from polyprep.inputs.arrays.npy import FileArray
from polyprep.inputs.arrays.staging import stage_rows
from polyprep.inputs.arrays.streams import ArrayFeatures
from polyprep.inputs.description import Description
from polyprep.inputs.encoding.advice import column_error
from polyprep.inputs.encoding.encoding import Encoding
from polyprep.inputs.encoding.parsing import FeatureParser
from polyprep.inputs.encoding.selection import new_encoders, recorded_encoders, selection_doubts
from polyprep.inputs.source import LONE_TYPE
from polyprep.inputs.streams import BATCH_BYTES
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.join import Join
from polyprep.inputs.tables.numbers import FloatRows, blanked
from polyprep.inputs.tables.spellings import lookalikes
from polyprep.inputs.tables.table import Cells, Table, is_filled
from polyprep.inputs.workspace import Encodings, Workspace
from polyprep.settings.inputs import listed

_CHECKED_CELLS = 2**22  # how far a refusal looks for other columns that need attention


@dataclass(frozen=True, kw_only=True)
class TableFeatures(ArrayFeatures):
    """`array` holds parsed values, since means and categories are known only after the last row."""

    fills: NDArray[Any]

    def batches(self, start: int, stop: int, scratch: Path) -> Iterator[NDArray[Any]]:
        encoding = Encoding.from_json(self.encoding or {})
        step = max(1, BATCH_BYTES // (8 * self.channels))
        for parsed in self.array.rows(start, stop):
            for first in range(0, len(parsed), step):
                yield encoding.expand(parsed[first : first + step], self.fills, self.dtype)


class FeatureReader:
    """Reads one table once. `parts` are its label and split columns."""

    def __init__(
        self, table: Table, parts: Collection[int], description: Description, encodings: Encodings
    ) -> None:
        self._table, self._description = table, description
        self._id_column, self._parts = columns.id_column(table, description), parts
        self._recorded = encodings.get(description.node_type)
        settings = description.feature_settings
        if self._recorded:
            encoding = Encoding.from_json(self._recorded)
            self._encoders = recorded_encoders(table, encoding)
        else:
            self._encoders = new_encoders(table, settings, {self._id_column, *parts})
            placeholders = tuple(listed(settings.missing_values))
            encoding = Encoding([*self._encoders.values()], settings.missing, placeholders)
        self.columns = list(self._encoders)
        # A model that never met a missing value has no rule for one, so the user may give one.
        missing = settings.missing if encoding.missing == "error" else encoding.missing
        self._parser = FeatureParser(table.name, encoding, bool(self._recorded), missing)
        self.notes: list[str] = []

    def check_first_rows(self) -> None:
        """Refuse what is wrong in the first batch. The reader is then used up."""
        if batch := columns.first_cells(self._table, [self._id_column, *self.columns]):
            list(self._parse(batch[1:]))

    def in_row_order(self, on_ids: Callable[[Cells], None], workspace: Workspace) -> ArrayFeatures:
        """Nodes are the table's rows. `on_ids` is given each batch of the id column."""

        def matrices() -> Iterator[FloatRows]:
            last, progress = None, workspace.progress
            for ids, *cells in self._table.batches([self._id_column, *self.columns], progress):
                for parsed in self._parse(cells):
                    last = ids, parsed
                    yield parsed
                on_ids(ids)
            if last is not None:
                self._refuse_totals(*last)

        return self._stream(self._stage(matrices(), workspace), workspace)

    def for_nodes(self, join: Join, workspace: Workspace) -> ArrayFeatures:
        """Rows go to the nodes that they name, by way of a copy in the table's order."""
        order = bytearray()

        def matrices() -> Iterator[FloatRows]:
            for positions, cells in join.nodes(self._id_column, self.columns):
                order.extend(positions.astype(np.uint32).data)
                yield from self._parse(cells)

        private = replace(workspace, shared=Location.of(workspace.scratch))
        copy, nodes = self._stage(matrices(), private), join.index.count
        if (unnamed := nodes - self._parser.rows) and self._parser.missing == "error":
            fact = f"{self._table.name} has no row for {unnamed:,} of the {nodes:,} nodes."
            raise InputError(f"{fact} Add them, or pass --missing zero or --missing mean.")
        self._parser.add_blank_rows(unnamed)
        self.notes += join.notes
        windows = _in_node_order(copy, np.frombuffer(order, np.uint32), nodes, workspace)
        return self._stream(self._stage(windows, workspace), workspace)

    def _parse(self, batch: Sequence[Cells]) -> Iterator[FloatRows]:
        try:
            yield from self._parser.parse(batch)
        except InputError as error:
            if self._recorded:  # No flag would change how these columns are read.
                raise
            raise self._column_error(batch) or error from None

    def _column_error(self, refused: Sequence[Cells]) -> InputError | None:
        """One refusal for all the columns at fault, in the first rows and in those of `refused`."""
        batches, seen, is_whole = [], 0, True
        every = self._table.batches([self._id_column, *self.columns], quiet)
        with closing(every):
            for ids, *batch in every:
                if seen >= _CHECKED_CELLS:
                    batches.append(list(refused))
                    is_whole = False
                    break
                if (are_nodes := is_filled(ids.values)).any():
                    batches.append([cells.part(are_nodes) for cells in batch])
                seen += len(ids) * len(batch)
        placeholders = self._parser.encoding.missing_values
        batches = [[blanked(cells, placeholders) for cells in batch] for batch in batches]
        hint = "" if self._parts else " If it is the label, name it with --label-column."
        if self._id_column in columns.unnamed(self._table):
            hint += " If it holds the ids, name it with --id-column."
        return column_error(batches, self._encoders, self._description, is_whole, hint)

    def _stage(self, matrices: Iterator[FloatRows], workspace: Workspace) -> FileArray:
        if (first := next(matrices, None)) is None:
            raise InputError(f"{self._table.name} has no rows.")
        every = chain([first], matrices)
        return stage_rows(every, first.shape[1:], first.dtype, self._table.name, workspace)

    def _stream(self, array: FileArray, workspace: Workspace) -> TableFeatures:
        fills, encoding = self._parser.finish(array.dtype), self._parser.encoding
        names = tuple(name for name, _ in encoding.channels())
        # A table of plain numbers keeps the fingerprint that stores of format 1 recorded.
        expansion = [] if encoding.is_plain else [encoding.to_json()]
        keys = list(map(columns.key, names))
        self.notes += [self._note(len(names)), *self._parser.notes()]
        workspace.warn(*self._doubts())
        return TableFeatures(
            name=array.name,
            fingerprint=fingerprint(array.fingerprint, fills.tolist(), keys, *expansion),
            channels=len(names),
            dtype=self._parser.channel_dtype(array.dtype),
            channel_names=names if self._table.has_header or expansion else None,
            encoding=encoding.to_json(),
            array=array,
            fills=fills,
        )

    def _note(self, channels: int) -> str:
        table = self._table
        note = f"Features: {counted(channels, 'channel')} from {table.titles(self.columns)}."
        unused = sorted({*range(len(table.columns))} - {self._id_column, *self.columns})
        if unused := [at for at in unused if table.columns[at] or at != table.index_column]:
            whose = " of the run" if self._recorded else ""
            note += f" Not features{whose}: {table.titles(unused)}."
        return note

    def _doubts(self) -> Iterator[str]:
        table, settings = self._table, self._description.feature_settings
        yield from table.warnings
        if self._recorded:
            return
        yield from selection_doubts(table, settings, self.columns, {self._id_column, *self._parts})
        for column, encoder in self._encoders.items():
            where = f"in column {table.full_title(column)}"
            yield from lookalikes(encoder.categories(), where, "categories")

    def _refuse_totals(self, ids: Cells, parsed: FloatRows) -> None:
        """A spreadsheet's last row of sums would otherwise become a node."""
        at, last = len(ids) - 1, parsed[-1].astype(np.float64)
        name, sums = str(ids.values[at].as_py()), self._parser.sums.astype(np.float64)
        is_sum = (np.isclose(2 * last, sums, 1e-3) & (last != 0)).any()
        if is_sum and re.fullmatch(r"(grand )?(totals?|sum):?", name, re.IGNORECASE):
            raise ids.error(at, f"{name!r} is a row of totals, not a node. Remove it.")


def open_features(
    table: Table, parts: Collection[int], description: Description, encodings: Encodings
) -> FeatureReader | None:
    """None for a table that only lists nodes, where the user means it to."""
    reader = FeatureReader(table, parts, description, encodings)
    if reader.columns:
        return reader
    if description.node_type == LONE_TYPE and description.feature_settings.exclude_columns is None:
        raise no_features_error(
            table,
            "For a graph without features, leave out --features, and give labels with --labels.",
        )
    return None


def no_features_error(table: Table, advice: str) -> InputError:
    return InputError(
        f"{table.name} has no feature columns, once ids, labels, splits and excluded columns are "
        f"left out. {columns.listing(table)} {advice}"
    )


def _in_node_order(
    copy: FileArray, order: NDArray[np.uint32], nodes: int, workspace: Workspace
) -> Iterator[FloatRows]:
    """One pass over `copy` for each window of nodes that fits in memory."""
    step = max(1, workspace.spare_bytes // 4 // (copy.width * copy.dtype.itemsize))
    for first in range(0, nodes, step):
        window, start = np.full((min(step, nodes - first), copy.width), np.nan, copy.dtype), 0
        for batch in copy.rows(0, len(order)):
            positions = order[start : start + len(batch)].astype(np.int64) - first
            inside = (positions >= 0) & (positions < len(window))
            window[positions[inside]] = batch[inside]
            start += len(batch)
        yield window
