"""A label table: which task it poses, and each node's code."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from polyprep.core.errors import InputError
from polyprep.core.limits import MAX_CLASSES
from polyprep.inputs.arrays.labels import Codes, stage_labels, target_dtype
from polyprep.inputs.description import Description
from polyprep.inputs.labels import LabelInfo, is_labeled
from polyprep.inputs.streams import LabelStream, NoLabelsError
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.classes import SEVERAL_TAGS, label_meanings, look_like_quantities
from polyprep.inputs.tables.join import Join, NodeRows
from polyprep.inputs.tables.numbers import NumberColumns, blanked
from polyprep.inputs.tables.splits import usual_split_columns
from polyprep.inputs.tables.table import Cells, Table
from polyprep.inputs.tables.vectors import item_names
from polyprep.inputs.workspace import Workspace
from polyprep.settings.inputs import listed

_ADVICE = "Correct it or, if it means that there is no label, list it in --unlabeled."


def row_id_columns(table: Table, description: Description) -> list[int]:
    """Those of --row-ids, where an entry may name its node type too, as in `sku=item`."""
    names = [entry.partition("=")[0] for entry in listed(description.row_ids)]
    return [
        columns.single(table, columns.chosen(table, [name], "--row-ids"), "ids", "--row-ids")
        for name in names
    ]


def label_columns(table: Table, description: Description) -> list[int]:
    """Those that a flag lists, or else the one with a usual name, or else the only other one."""
    if len(table.columns) == 1:
        raise InputError(f"{table.name} has ids alone. Labels need an id and a label column.")
    if description.label_column is not None:
        return columns.chosen(table, description.label_column, "--label-column")
    split_names = {*columns.SPLITS, *map(columns.key, listed(description.split_column))}
    splits = [*columns.usual(table, split_names), *usual_split_columns(table)]
    time = columns.time_column(table, description, optional=True)
    ids = [columns.id_column(table, description), *row_id_columns(table, description)]
    own = columns.chosen(table, description.row_columns, "--row-columns")
    others = columns.remaining(table, [*ids, *splits, time], unnamed_too=True)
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
    table, id_column = join.table, columns.id_column(join.table, description)
    chosen, unlabeled = label_columns(table, description), listed(description.unlabeled)
    if id_column in chosen:
        raise InputError(f"Column {table.full_title(id_column)} cannot be both ids and labels.")

    def batches() -> Iterator[NodeRows]:
        for positions, batch in join.rows(id_column, chosen):
            yield positions, [blanked(cells, unlabeled) for cells in batch]

    as_classes = _classes(batches(), join, workspace) if len(chosen) == 1 else None
    codes, info = as_classes or _quantities(batches(), join, workspace)
    if codes.shape[1] == 1:
        info = replace(info, columns=(table.columns[chosen[0]] or "label",))
    if not is_labeled(codes).any():
        raise NoLabelsError(f"Column {table.titles(chosen)} of {table.name} has no labels.")
    keys = list(map(columns.key, info.columns))
    return stage_labels(codes, info, table.name, workspace, keys), chosen


def _classes(
    batches: Iterator[NodeRows], join: Join, workspace: Workspace
) -> tuple[Codes, LabelInfo] | None:
    """None if the labels are quantities.

    Values are first numbered as they come, since the classes are known only after the last row.
    """
    codes, seen = _unlabeled(join.index.count, 1, np.float32, workspace), dict[object, int]()
    for positions, (cells,) in batches:
        if "string" in str(getattr(cells.values.type, "value_type", "")):
            raise cells.error(0, f"a label is a list of words. {SEVERAL_TAGS}")
        if pa.types.is_nested(cells.values.type) or len(seen) > MAX_CLASSES:
            return None
        encoded = _plain(cells).dictionary_encode()
        numbers = [seen.setdefault(value, len(seen)) for value in encoded.dictionary.to_pylist()]
        indices = encoded.indices.fill_null(len(numbers)).to_numpy()
        join.put(codes, positions, np.array([*numbers, np.nan], np.float32)[indices, None])
    meanings = label_meanings(list(seen), join.table)
    classes = sorted({value for value in meanings if value is not None})
    if len(seen) > MAX_CLASSES or look_like_quantities(classes, int((codes == codes).sum())):
        return None
    code_of = {value: code for code, value in enumerate(classes)}
    recoded = np.array([*(code_of.get(value, np.nan) for value in meanings), np.nan], np.float32)
    for part in _pieces(codes):
        part[:] = recoded[np.nan_to_num(part, nan=len(seen)).astype(np.int32)]
    return codes, LabelInfo("binary" if len(classes) == 2 else "multiclass", classes=tuple(classes))


def _quantities(
    batches: Iterator[NodeRows], join: Join, workspace: Workspace
) -> tuple[Codes, LabelInfo]:
    rule = "Labels that seldom repeat, or that fill several columns, are numbers."
    numbers, codes, names = NumberColumns(f"{rule} {_ADVICE}"), None, list[str]()
    for positions, batch in batches:
        values = numbers.read(batch)
        if (are_infinite := np.abs(values) > np.finfo(np.float32).max).any():
            row, at = np.argwhere(are_infinite)[0]
            cells = batch[np.searchsorted(np.cumsum(numbers.widths), at, side="right")]
            raise cells.error(row, f"a label is infinite. {_ADVICE}")
        if codes is None:
            codes = _unlabeled(join.index.count, values.shape[1], np.float64, workspace)
            for cells, width in zip(batch, numbers.widths, strict=True):
                names += item_names(join.table.label(cells.column), width)
        join.put(codes, positions, values)
    assert codes is not None  # A join refuses a table with no rows.
    codes = codes.astype(target_dtype(_pieces(codes)), copy=False)
    are_flags = codes.shape[1] > 1 and ((codes == 0) | (codes == 1) | np.isnan(codes)).all()
    return codes, LabelInfo("multilabel" if are_flags else "regression", tuple(names))


def _unlabeled(nodes: int, width: int, dtype: DTypeLike, workspace: Workspace) -> Codes:
    size = nodes * width * np.dtype(dtype).itemsize
    workspace.require_memory(3 * size // 2, f"The labels of {nodes:,} nodes")
    return np.full((nodes, width), np.nan, dtype)


def _pieces(codes: Codes) -> list[Codes]:
    """Views that are small enough to be copied."""
    return np.array_split(codes, codes.size // 2**20 + 1)


def _plain(cells: Cells) -> pa.Array:
    """In a type that Arrow can encode as a dictionary."""
    values, types = cells.values, pa.types
    if types.is_floating(values.type):
        return values.cast(pa.float64())
    if types.is_decimal(values.type):
        return values.cast(pa.decimal256(values.type.precision, values.type.scale))
    if types.is_integer(values.type) or types.is_boolean(values.type):
        return values
    if types.is_binary(values.type) or types.is_fixed_size_binary(values.type):
        raise cells.error(0, "labels are text, numbers or booleans, and these are bytes.")
    return values.cast(pa.string())
