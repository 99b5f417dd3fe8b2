"""Encodes rows that come after the precompute, exactly as the store's own were encoded."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from polyprep.core.errors import InputError
from polyprep.core.events import quiet
from polyprep.inputs.encoding.encoder import NumberEncoder
from polyprep.inputs.encoding.encoding import Encoding
from polyprep.inputs.encoding.parsing import FeatureParser
from polyprep.inputs.encoding.selection import recorded_encoders
from polyprep.inputs.formats import objects
from polyprep.inputs.tables.columns import IDS, remaining, usual
from polyprep.inputs.tables.numbers import FloatRows, read_numbers
from polyprep.inputs.tables.opening import object_table
from polyprep.inputs.tables.readers.in_memory import columns_of_rows, python_column
from polyprep.inputs.tables.table import Cells, Table, abridged

_NAME = "the features argument"


class EncodedRows(NamedTuple):
    values: FloatRows  # (rows, channels), before the store's transform
    notes: list[str]  # about unseen categories and filled values


def encode_rows(
    encoding: dict[str, Any] | None, rows: Any, channel_names: Sequence[str] | None = None
) -> EncodedRows:
    """Rows as channels. They are a frame, an Arrow table, dicts, an array or a sparse matrix.

    Named columns may come in any order, and others are ignored. An array holds the encoding's
    columns in their order. Without an encoding the rows are plain numbers, and `channel_names`
    says which columns to take.
    """
    recorded = Encoding.from_json(encoding) if encoding else None
    if (table := named_table(rows)) is None:
        table, recorded = _array_table(rows, recorded)
    else:
        recorded = recorded or _plain_encoding(table, channel_names)
    if not table.row_count():
        raise InputError(f"{_NAME.capitalize()} has no rows.")
    chosen = list(recorded_encoders(table, recorded))
    parser = FeatureParser(table.name, recorded, is_fitted=True)
    pieces: list[FloatRows] = []
    for numbers, arrays in table.read(chosen):  # Unlike `batches`, this keeps a row of blanks.
        pairs = zip(arrays, chosen, strict=True)
        pieces += parser.parse([Cells(values, table, column, numbers) for values, column in pairs])
    parsed = np.concatenate(pieces, dtype=np.float64)
    values = recorded.expand(parsed, parser.finish(parsed.dtype), "float64")
    return EncodedRows(values, parser.notes())


def channel_columns(
    encoding: dict[str, Any] | None, channel_names: Sequence[str] | None, channels: int
) -> list[str]:
    """The user's column for each channel: `country` for `country=FR`, and `e` for `e_3`."""
    if encoding:
        return [column for _, column in Encoding.from_json(encoding).channels()]
    return list(channel_names or map(str, range(channels)))


def named_table(rows: Any) -> Table | None:
    """A frame, an Arrow table or dicts as a table, or None if no column has a name."""
    if hasattr(rows, "iloc") and rows.ndim == 1:
        rows = {str(name): value for name, value in rows.items()}
    if isinstance(rows, Mapping) and any(np.ndim(value) == 0 for value in rows.values()):
        rows = [rows]
    if isinstance(rows, list | tuple) and rows and all(isinstance(row, Mapping) for row in rows):
        rows = columns_of_rows(rows)
    elif isinstance(rows, Mapping):
        rows = {str(name): python_column(list(values)) for name, values in rows.items()}
    elif not objects.is_table(rows):
        return None
    return object_table(rows, _NAME)


def _array_table(rows: Any, encoding: Encoding | None) -> tuple[Table, Encoding]:
    sparse = objects.as_sparse(rows)
    array = np.atleast_2d(objects.as_array(rows, _NAME) if sparse is None else sparse.toarray())
    encoding = encoding or Encoding([NumberEncoder(name="features", width=array.shape[1])])
    widths = [c.width if isinstance(c, NumberEncoder) else 1 for c in encoding.columns]
    if array.shape[1:] != (sum(widths),):
        raise InputError(
            f"{_NAME.capitalize()} has shape {array.shape}, and a row needs {sum(widths):,} "
            f"values, for the columns {abridged(column.name for column in encoding.columns)}."
        )
    parts = np.split(array, np.cumsum(widths)[:-1], axis=1)
    columns = {
        column.name: part[:, 0] if part.shape[1] == 1 else list(part)
        for column, part in zip(encoding.columns, parts, strict=True)
    }
    return object_table(columns, _NAME), encoding


def _plain_encoding(table: Table, channel_names: Sequence[str] | None) -> Encoding:
    """For a store that recorded none. Channels `e_0`, `e_1` may come from a list column `e`."""
    widths: dict[str, int] = defaultdict(int)
    if not channel_names:
        every = remaining(table, usual(table, IDS), unnamed_too=True)
        for cells in next(table.batches(every, quiet), []):
            widths[table.label(cells.column)] = read_numbers(cells, "Correct it.").shape[1]
    for name in channel_names or ():
        stem = name.rpartition("_")[0]
        widths[stem if name not in table.columns and stem in table.columns else name] += 1
    return Encoding([NumberEncoder(name=name, width=width) for name, width in widths.items()])
