"""A folder of parts, as Spark, Hive and Dask write a table."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

import pyarrow as pa

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.inputs.arrays.streams import SPLIT_KEY
from polyprep.inputs.description import TextFormat
from polyprep.inputs.formats.compression import split_name
from polyprep.inputs.tables.columns import key
from polyprep.inputs.tables.readers.columnar import ColumnarTable
from polyprep.inputs.tables.readers.json_lines import JsonTable
from polyprep.inputs.tables.readers.part_files import part_files
from polyprep.inputs.tables.table import Batches, EmptyFileError, Table

_PART_ROWS = 2**40  # Each part has a range of row numbers, so that `place` can tell it from them.
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_PARTITION_TYPES = {
    r"0|-?[1-9][0-9]{0,17}": pa.int64(),
    r"-?(0|[1-9][0-9]{0,14})\.[0-9]*[1-9]|-?(0|[1-9][0-9]{0,14})(\.0)?": pa.float64(),
    r"true|false|True|False": pa.bool_(),
}
OpenPart = Callable[[Location, str, TextFormat], Table]


class FolderTable(Table):
    """Parts are read in the order of their names. A subfolder `split=train` adds that column.

    So do lists of ids that are named train, valid and test, as in OGB's folder of splits.
    """

    def __init__(
        self, source: Location, name: str, text_format: TextFormat, open_part: OpenPart
    ) -> None:
        """`source` is a folder or a wildcard."""
        self.name = name
        folder, paths = part_files(source, name)
        prefix = name if folder == source else str(folder)

        def open_parts(text_format: TextFormat) -> dict[str, Table]:
            parts = {}
            for path in paths:
                with suppress(EmptyFileError):
                    parts[path] = open_part(folder / path, f"{prefix}/{path}", text_format)
            return parts

        parts = open_parts(text_format)
        doubts, are_data = _header_doubts(name, parts.values())
        if are_data:
            parts = open_parts(replace(text_format, header="no"))
        if not parts:
            raise InputError(f"The folder {name} holds no Parquet or text files with rows.")
        self._parts, self._constants = list(parts.values()), _constants(parts)
        first = self._parts[0]
        if all(isinstance(part, JsonTable) for part in self._parts):
            # Spark leaves out a key whose value is null, so a part may lack it altogether.
            keys = tuple(dict.fromkeys(name for part in self._parts for name in part.columns))
            for part in self._parts:
                part.columns = keys
        self.columns = (*first.columns, *self._constants[0])
        self.has_header, self.is_text, self.notes = first.has_header, first.is_text, first.notes
        self.index_column, self.warnings = first.index_column, (*first.warnings, *doubts)
        has_commas = any(part.decimal == "comma" for part in self._parts)
        self.decimal = "comma" if has_commas else first.decimal
        self._places = [
            self._matched(part, (*part.columns, *constants))
            for part, constants in zip(self._parts, self._constants, strict=True)
        ]
        self._widest = list(map(self._widest_number, range(len(self.columns))))
        counts = [part.row_count() for part in self._parts]
        self._rows = None if None in counts else sum(filter(None, counts))

    def row_count(self) -> int | None:
        return self._rows

    def place(self, row: int) -> str:
        return self._parts[row // _PART_ROWS].place(row % _PART_ROWS)

    def read(self, columns: Sequence[int]) -> Batches:
        wide = [self._widest[column] for column in columns]
        for number, part in enumerate(self._parts):
            places = [self._places[number][column] for column in columns]
            in_part = [column for column in places if column < len(part.columns)] or [0]
            constants = dict(enumerate(self._constants[number].values(), len(part.columns)))
            for rows, arrays in part.read(in_part):
                values = dict(zip(in_part, arrays, strict=True))
                values |= {at: pa.repeat(value, len(rows)) for at, value in constants.items()}
                yield rows + number * _PART_ROWS, list(map(_widened, map(values.get, places), wide))

    def _widest_number(self, column: int) -> pa.DataType | None:
        """The type that holds the column's numbers in every part, if the parts' types differ."""
        kinds = {
            part.types[places[column]]
            for part, places in zip(self._parts, self._places, strict=True)
            if isinstance(part, ColumnarTable) and places[column] < len(part.types)
        }
        if len(kinds) < 2 or not all(map(_is_number, kinds)):
            return None
        schemas = [pa.schema({"": kind}) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]

    def _matched(self, part: Table, columns: tuple[str, ...]) -> Sequence[int]:
        """Where each of the table's columns stands among a part's `columns`."""
        own, wanted = list(map(key, columns)), list(map(key, self.columns))
        places = {name: at for at, name in enumerate(own)}
        if part.is_text == self.is_text:
            if own == wanted:
                return range(len(own))
            if sorted(places) == sorted(wanted) and len(places) == len(own):
                return [places[name] for name in wanted]
        are_text = part.is_text and self.is_text
        hint = " If their first rows are data, pass --header no." if are_text else ""
        raise InputError(
            f"The folder {self.name} is not one table: {part.name} has the columns "
            f"{part.titles()}, and {self._parts[0].name} has {self._parts[0].titles()}. Give them "
            f"the same names, or name one file, or move the others out.{hint}"
        )


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind))


def _widened(values: pa.Array, kind: pa.DataType | None) -> pa.Array:
    """The first part sets the precision of a column's numbers, so it must not be a narrow one."""
    if kind is None or not _is_number(values.type):
        return values
    is_narrow = pa.types.is_null(values.type) or values.type.bit_width < kind.bit_width
    return values.cast(kind) if is_narrow else values


def _header_doubts(name: str, parts: Collection[Table]) -> tuple[list[str], bool]:
    """A warning if the parts' headers are guesses that differ, and whether they are data."""
    headed = [part for part in parts if part.has_header]
    headers = {tuple(map(key, part.columns)) for part in parts}
    if len(headers) < 2 or not headed or not all(part.is_header_guessed for part in headed):
        return [], False
    if len({tuple(sorted(names)) for names in headers}) == 1:
        return [
            f"The files of {name} start with {headed[0].titles()} in different orders, and their "
            "columns are matched by those names. If they are names, pass --header yes. If they "
            "are data, pass --header no."
        ], False
    # Spark writes no header by default, so first rows that differ may well be data.
    return [
        f"The files of {name} start with different rows, which are read as data, such as "
        f"{headed[-1].titles()} in {headed[-1].name}. If they are headers, give them the same "
        "names, and move out any file that is no part. If they are data, pass --header no."
    ], True


def _constants(parts: dict[str, Table]) -> list[dict[str, pa.Scalar]]:
    """For each part, the columns that its path adds, with their values."""
    stems = [split_name(path.rpartition("/")[2])[0] for path in parts]
    are_lists = all(len(part.columns) == 1 for part in parts.values())
    if are_lists and all(map(SPLIT_KEY.fullmatch, stems)) and not any("mask" in s for s in stems):
        return [{"split": pa.scalar(SPLIT_KEY.sub(r"\1", stem))} for stem in stems]
    partitions = list(map(_partition, parts))
    is_text = next(iter(parts.values())).is_text
    kinds = {
        name: pa.string() if is_text else _kind([values.get(name) for values in partitions])
        for name in {name for values in partitions for name in values}
    }
    return [
        {name: pa.scalar(value, pa.string()).cast(kinds[name]) for name, value in values.items()}
        for values in partitions
    ]


def _partition(path: str) -> dict[str, str | None]:
    pairs = (unquote(name).split("=", 1) for name in path.split("/")[:-1] if "=" in name)
    return {name: None if value == _HIVE_NULL else value for name, value in pairs}


def _kind(values: list[str | None]) -> pa.DataType:
    """A folder's name is text, but `label=1` stands for the number that the column held."""
    for pattern, kind in _PARTITION_TYPES.items():
        if all(value is None or re.fullmatch(pattern, value) for value in values):
            return kind
    return pa.string()
