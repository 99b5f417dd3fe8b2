"""JSON with an object for each row: as lines, which Arrow parses a block at a time, or a list."""

import io
import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.inputs.description import TextFormat
from polyprep.inputs.formats.compression import open_plain
from polyprep.inputs.formats.encodings import checked_encoding, encoding_error, marked_encoding
from polyprep.inputs.tables.readers.in_memory import columns_of_rows
from polyprep.inputs.tables.table import Batches, EmptyFileError, Table, shorten
from polyprep.inputs.tables.vectors import is_spark_vector

_BLOCK_BYTES = 4 * 2**20
_ONE_EACH = (
    "Each line must be one object, as pandas writes with to_json(orient='records', lines=True). "
    "Save it so, or as CSV or Parquet."
)


class JsonTable(Table):
    """The first block names the columns. A nested object's fields become columns such as `a.b`.

    Each block is typed by itself. Arrow's own stream holds all to the first block's types, and so
    fails on a fraction that follows whole numbers.
    """

    def __init__(self, file: Location, name: str, text_format: TextFormat) -> None:
        self.name, self._file, self._format = name, file, text_format
        self._encoding = checked_encoding(text_format.encoding)
        with closing(self._blocks()) as blocks:
            if (first := next(blocks, None)) is None:
                raise EmptyFileError(f"{name} is empty.")
        self.columns = tuple(first)

    def read(self, columns: Sequence[int]) -> Batches:
        first = 1
        for block in self._blocks():
            blank = pa.nulls(max(map(len, block.values()), default=0), pa.string())
            for key in block.keys() - set(self.columns):
                if block[key].null_count < len(blank):
                    raise InputError(
                        f"{self.name} has the key {key!r} after row {first - 1:,}, and not in its "
                        "first rows. Add it to the first row, as null, or save it as Parquet."
                    )
            arrays = [block.get(self.columns[column], blank) for column in columns]
            yield np.arange(first, first := first + len(blank)), arrays

    def _blocks(self) -> Generator[dict[str, pa.Array], None, None]:
        try:
            with open_plain(self._file) as stream:
                lines, line = io.BufferedReader(stream), 1
                if (marked := marked_encoding(lines.peek(4))) in ("utf-16", "utf-32"):
                    self._encoding, raw = marked, pa.PythonFile(lines, "r")
                    lines = io.BufferedReader(pa.transcoding_input_stream(raw, marked, "utf-8"))
                if lines.peek(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
                    yield dict(_flattened(self._parse_list(self._utf8(lines.read()))))
                while text := lines.read(_BLOCK_BYTES) + lines.readline(_BLOCK_BYTES):
                    if text.strip():
                        yield dict(_flattened(self._parse(self._utf8(text), line)))
                    line += text.count(b"\n")
        except UnicodeError as error:
            raise encoding_error(self.name, self._encoding, self._format) from error
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error}") from error

    def _utf8(self, text: bytes) -> bytes:
        """JSON is nearly always UTF-8, so an --encoding that is meant for a CSV file spares it."""
        try:
            text.decode()
        except UnicodeError:
            return text.decode(self._encoding).encode()
        return text

    def _parse(self, text: bytes, line: int) -> dict[str, pa.Array]:
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        try:
            block = pyarrow.json.read_json(pa.BufferReader(text), options)
            if (schema := pa.schema(map(_without_times, block.schema))) != block.schema:
                parse = pyarrow.json.ParseOptions(explicit_schema=schema)
                block = pyarrow.json.read_json(pa.BufferReader(text), options, parse)
        except pa.ArrowInvalid:
            # Arrow refuses Python's NaN and a column of mixed types, and names no line.
            rows = [
                self._row(row, at) for at, row in enumerate(text.splitlines(), line) if row.strip()
            ]
            return columns_of_rows(rows)
        if line == len(block) == 1 and any(map(pa.types.is_nested, block.schema.types)):
            raise InputError(f"{self.name} is a single JSON document. {_ONE_EACH}")
        return {name: block[name].combine_chunks() for name in block.column_names}

    def _parse_list(self, text: bytes) -> dict[str, pa.Array]:
        """One list of all the rows, which must be loaded whole."""
        with suppress(ValueError, RecursionError):
            if (rows := json.loads(text)) and all(isinstance(row, dict) for row in rows):
                return columns_of_rows(rows)
        raise InputError(f"{self.name} is not a JSON list of objects. {_ONE_EACH}")

    def _row(self, text: bytes, line: int) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(row := json.loads(text), dict):
                return row
        shown = shorten(text.decode(errors="replace"))
        raise InputError(f"{self.name}, line {line:,} is not a JSON object: {shown}. {_ONE_EACH}")


def _without_times(field: pa.Field) -> pa.Field:
    """Arrow takes text such as 2024-01-31 for a time, which would respell a label or an id."""
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(list(map(_without_times, field.type))))
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field


def _flattened(columns: dict[str, pa.Array]) -> Iterator[tuple[str, pa.Array]]:
    for name, values in columns.items():
        if pa.types.is_struct(values.type) and not is_spark_vector(values.type):
            names = [f"{name}.{part.name}" for part in values.type]
            yield from _flattened(dict(zip(names, values.flatten(), strict=True)))
        elif values.null_count == len(values):
            yield name, pa.nulls(len(values), pa.string())  # Text fits any other block's type.
        else:
            yield name, pc.utf8_trim_whitespace(values) if values.type == pa.string() else values
