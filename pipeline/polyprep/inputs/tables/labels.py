"""A label table: which task it poses, and each node's code."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.limits import MAX_CLASSES
from polyprep.inputs.arrays.labels import Codes, stage_labels, target_dtype
from polyprep.inputs.description import Description
from polyprep.inputs.labels import LabelInfo, is_labeled
from polyprep.inputs.streams import LabelStream, NoLabelsError
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.classes import label_meanings, look_like_quantities
from polyprep.inputs.tables.join import Join
from polyprep.inputs.tables.numbers import NumberColumns, blanked
from polyprep.inputs.tables.splits import usual_split_columns
from polyprep.inputs.tables.table import Cells, Table
from polyprep.inputs.workspace import Workspace
from polyprep.settings.inputs import listed

_WAY_OUT = "Correct it or, if it means that there is no label, list it in --unlabeled."


def row_id_columns(table: Table, description: Description) -> list[int]:
    """Those of --row-ids, where an entry may name its node type too, as in `sku=item`."""
    names = [entry.partition("=")[0] for entry in listed(description.row_ids)]
    return [
        columns.single(table, columns.chosen(table, [name], "--row-ids"), "ids", "--row-ids")
        for name in names
    ]


def label_columns(table: Table, description: Description) -> list[int]:
    if len(table.columns) == 1:
        raise InputError(f"{table.name} has ids alone. Labels need an id and a label column.")
    if description.label_column is not None:
        return columns.chosen(table, description.label_column, "--label-column")
    splits = columns.usual(
        table, {*columns.SPLITS, *map(columns.key, listed(description.split_column))}
    )
    time = columns.time_column(table, description, optional=True)
    ids = [columns.id_column(table, description), *row_id_columns(table, description)]
    own = columns.chosen(table, description.row_columns, "--row-columns")
    taken = [*ids, *splits, *usual_split_columns(table)]
    others = columns.remaining(table, taken if time is None else [*taken, time], unnamed_too=True)
    others = [column for column in others if column not in own]
    named = columns.usual(table, ["label"]) or columns.usual(table, columns.LABELS)
    named = [column for column in named if column not in ids or description.row_ids is None]
    if not named and not columns.usual(table, ["x"]):
        named = columns.usual(table, ["y"])
    return [columns.single(table, named or others, "labels", "--label-column")]


def read_labels(
    join: Join, description: Description, workspace: Workspace
) -> tuple[LabelStream, list[int]]:
    """The labels, and the columns that they came from."""
    table, reader = join.table, _LabelReader(join, description, workspace)
    codes, info = reader.classes() or reader.quantities()
    if not is_labeled(codes).any():
        raise NoLabelsError(f"Column {table.titles(reader.columns)} of {table.name} has no labels.")
    return stage_labels(
        codes, info, table.name, workspace, list(map(columns.key, info.columns))
    ), reader.columns


class _LabelReader:
    def __init__(self, join: Join, description: Description, workspace: Workspace) -> None:
        self._join, self._table, self._workspace = join, join.table, workspace
        self._id_column = columns.id_column(join.table, description)
        self.columns = label_columns(join.table, description)
        self._unlabeled = listed(description.unlabeled)
        if self._id_column in self.columns:
            title = join.table.title(self._id_column)
            raise InputError(f"Column {title} of {join.table.name} cannot be both ids and labels.")

    def classes(self) -> tuple[Codes, LabelInfo] | None:
        """None if the labels are quantities."""
        if len(self.columns) > 1:
            return None
        codes, seen = self._empty(1, np.float32), dict[Any, int]()
        for positions, (cells,) in self._batches():
            if pa.types.is_nested(cells.values.type) or len(seen) > MAX_CLASSES:
                return None
            encoded = _plain(cells).dictionary_encode()
            numbers_seen = [
                seen.setdefault(value, len(seen)) for value in encoded.dictionary.to_pylist()
            ]
            indices = encoded.indices.fill_null(len(numbers_seen)).to_numpy()
            values = np.array([*numbers_seen, np.nan], np.float32)[indices, None]
            self._join.fill(self._id_column, positions, values, codes)
        meanings = label_meanings(list(seen), self._table)
        classes = sorted({value for value in meanings if value is not None})
        if len(seen) > MAX_CLASSES or look_like_quantities(classes, int((codes == codes).sum())):
            return None
        numbers = {value: number for number, value in enumerate(classes)}
        recoded = np.array([*(numbers.get(value, np.nan) for value in meanings), np.nan], "f4")
        for part in np.array_split(codes, len(codes) // 2**20 + 1):
            part[:] = recoded[np.nan_to_num(part, nan=len(seen)).astype(np.int32)]
        task: Any = "binary" if len(classes) == 2 else "multiclass"
        return codes, LabelInfo(task, self._names(), tuple(classes))

    def quantities(self) -> tuple[Codes, LabelInfo]:
        way_out = (
            f"Labels that seldom repeat, or that fill several columns, are numbers. {_WAY_OUT}"
        )
        numbers, codes = NumberColumns(way_out), None
        for positions, cells in self._batches():
            values = numbers.read(cells)
            for row, column in np.argwhere(np.abs(values) > np.finfo(np.float32).max)[:1]:
                raise numbers.owner(cells, column).error(row, f"a label is infinite. {_WAY_OUT}")
            codes = self._empty(values.shape[1], np.float64) if codes is None else codes
            self._join.fill(self._id_column, positions, values, codes)
        assert codes is not None  # A join refuses a table with no rows.
        codes = codes.astype(
            target_dtype(np.array_split(codes, codes.size // 2**20 + 1)), copy=False
        )
        are_flags = codes.shape[1] > 1 and ((codes == 0) | (codes == 1) | np.isnan(codes)).all()
        names = numbers.names if codes.shape[1] > 1 else self._names()
        return codes, LabelInfo("multilabel" if are_flags else "regression", names)

    def _names(self) -> tuple[str]:
        return (self._table.columns[self.columns[0]] or "label",)

    def _empty(self, width: int, dtype: type[np.floating[Any]]) -> Codes:
        nodes = self._join.index.count
        self._workspace.require_memory(
            3 * nodes * width * dtype().itemsize // 2, f"The labels of {nodes:,} nodes"
        )
        return np.full((nodes, width), np.nan, dtype)

    def _batches(self) -> Iterator[tuple[NDArray[np.int64], list[Cells]]]:
        for (positions,), (_, *batch) in self._join.batches([self._id_column], self.columns):
            yield positions, [blanked(cells, self._unlabeled) for cells in batch]


def _plain(cells: Cells) -> pa.Array:
    values, types = cells.values, pa.types
    if types.is_floating(values.type):
        return values.cast(pa.float64())
    if types.is_decimal(values.type):  # The narrow types have no dictionary encoding.
        return values.cast(pa.decimal256(values.type.precision, values.type.scale))
    if types.is_integer(values.type) or types.is_boolean(values.type):
        return values
    if types.is_binary(values.type) or types.is_fixed_size_binary(values.type):
        raise cells.error(0, "labels are text, numbers or booleans, and these are bytes.")
    return values.cast(pa.string())
