"""What the readers of edges, features, labels and splits see of any table."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import Advance, Progress

DATABASE_NULL = "\\N"  # as MySQL, Postgres and Hive export a blank
BLANKS = "", DATABASE_NULL, "NULL", "[NULL]", "(null)", "<null>"  # as databases' tools export one
IsNode = Callable[[str], bool]  # whether a cell's text is the id of a known node
Batch = tuple[NDArray[np.int64], list[pa.Array]]  # some rows' numbers, and their columns
Batches = Iterator[Batch]


class EmptyFileError(InputError):
    """A text file with no rows, which in a folder of parts is no fault."""


@dataclass(frozen=True)
class Cells:
    """A run of one column's cells. Blank cells are null."""

    values: pa.Array
    table: "Table"
    column: int
    rows: NDArray[np.int64]  # as the user counts them: in a text file, the line

    def __len__(self) -> int:
        return len(self.values)

    def part(self, rows: slice | NDArray[np.bool_]) -> "Cells":
        values = self.values[rows] if isinstance(rows, slice) else self.values.filter(rows)
        return replace(self, values=values, rows=self.rows[rows])

    def words(self, what: str) -> tuple[list[str], NDArray[np.intp]]:
        """The distinct values as text, with "" for a blank, and which of them each cell has."""
        if pa.types.is_nested(self.values.type):
            raise self.error(0, f"{what} is a word, and these are of type {self.values.type}.")
        encoded = self.values.cast(pa.string()).fill_null("").dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    def place(self, index: int) -> str:
        return f"{self.table.place(int(self.rows[index]))}, column {self.table.title(self.column)}"

    def shown(self, index: int) -> str:
        return shorten(self.values[int(index)].as_py())

    def error(self, index: int | np.intp, problem: str) -> InputError:
        return InputError(f"{self.place(int(index))}: {problem}")

    def refuse(self, are_wrong: NDArray[np.bool_], problem: str) -> None:
        """Raise if any cell is wrong. The message gives the first one's value, then `problem`."""
        if are_wrong.any():
            at = int(are_wrong.argmax())
            raise self.error(at, f"{self.shown(at)} {problem}")


class Table(ABC):
    """Named columns that can be read in batches, any number of times."""

    name: str
    columns: tuple[str, ...]  # "" where a column has no name
    has_header = True
    is_header_guessed = False  # its names could as well be a row of ids
    is_text = False  # if so, every value is a string, whatever it stands for
    row_word = "row"  # what messages call one
    decimal = "auto"  # or comma, or point where the user has said so
    date_format: str | None = None  # as --date-format gives it
    index_column: int | None = None  # a data frame's index
    notes: tuple[str, ...] = ()  # what was assumed about the layout
    warnings: tuple[str, ...] = ()  # the assumptions that are in doubt
    is_bipartite = False  # the file says that its two id columns count two kinds of node

    @abstractmethod
    def read(self, columns: Sequence[int]) -> Batches:
        """Row numbers and the values of `columns`, which are distinct, in batches."""

    def row_count(self) -> int | None:
        """How many rows there are, if that is known without reading them."""
        return None

    def scan(self, columns: Sequence[int]) -> Generator[list[pa.Array], None, None]:
        """All values of `columns`, for a look ahead. It disturbs no reading that is under way."""
        for _, arrays in self.read(columns):
            yield arrays

    @cached_property
    def thousands_columns(self) -> set[int]:
        """Those in which a cell such as 1,234.5 has been found, so far."""
        return set()

    def batches(
        self, columns: Sequence[int], progress: Progress
    ) -> Generator[list[Cells], None, None]:
        """The cells of `columns`, without the rows that are blank in all of them."""
        distinct, done, task = list(dict.fromkeys(columns)), 0, f"reading {self.name}"
        for rows, arrays in self.read(distinct):
            done += len(rows)
            if all(array.null_count for array in arrays):
                filled = np.logical_or.reduce([is_filled(array) for array in arrays])
                rows, arrays = rows[filled], [array.filter(filled) for array in arrays]
            if len(rows):
                values = dict(zip(distinct, arrays, strict=True))
                yield [Cells(values[column], self, column, rows) for column in columns]
            progress(Advance(task, done, self.row_count(), "rows"))
        progress(Advance(task, done, done, "rows"))

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        return f"{self.name}, {self.row_word} {row:,}"

    def label(self, column: int) -> str:
        """What a flag calls a column: its name, or else its number from 1."""
        return self.columns[column] or str(column + 1)

    def title(self, column: int) -> str:
        """What a message calls a column: `'age'`."""
        return shorten(self.columns[column] or column + 1)

    def full_title(self, column: int) -> str:
        """With the table's name: `'age' of nodes.csv`."""
        return f"{self.title(column)} of {self.name}"

    def titles(self, columns: Sequence[int] | None = None) -> str:
        """The titles of `columns`, or of all of them."""
        return abridged(map(self.title, range(len(self.columns)) if columns is None else columns))


class WrappedTable(Table):
    """A table that is read through `inner`, from which it takes its name, columns and layout."""

    def __init__(self, inner: Table) -> None:
        self.inner, self.name, self.columns = inner, inner.name, inner.columns
        self.has_header, self.is_text, self.decimal = inner.has_header, inner.is_text, inner.decimal
        self.index_column, self.is_bipartite = inner.index_column, inner.is_bipartite
        self.notes, self.warnings = inner.notes, inner.warnings
        self.date_format = inner.date_format

    def scan(self, columns: Sequence[int]) -> Generator[list[pa.Array], None, None]:
        return self.inner.scan(columns)

    def place(self, row: int) -> str:
        return self.inner.place(row)


def is_filled(values: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(values.is_valid().to_numpy(zero_copy_only=False))


def matches(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Which cells hold `pattern`. A blank does not."""
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))


def cast_or_none(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """`text` as `kind`, or None if some cell does not convert."""
    try:
        text[:64].cast(kind)  # A failing cast builds an error for each cell, so try a few first.
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def holds_any(text: pa.Array, pieces: Iterable[str]) -> bool:
    """Whether the cells' bytes, laid end to end, hold one of `pieces`.

    It is far quicker than a search of each cell, and so is used to skip one.
    """
    _, offsets, data = text.buffers()
    if data is None or not len(text):
        return False
    ends = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    joined = data[int(ends[0]) : int(ends[-1])].to_pybytes()
    return any(piece[:1].encode() in joined and piece.encode() in joined for piece in pieces)


def with_blanks(text: pa.Array, spellings: Sequence[str]) -> pa.Array:
    """With null for each cell that is one of `spellings`."""
    has_empty = "" in spellings and pc.min(pc.binary_length(text)).as_py() == 0
    if not has_empty and not holds_any(text, filter(None, spellings)):
        return text
    is_blank = pc.is_in(text, pa.array(spellings))
    return pc.if_else(is_blank, None, text) if is_blank.true_count else text


def natural_order(name: str) -> list[str | int]:
    """A key for sorting that puts part.10 after part.9."""
    pieces = re.split(r"(\d{1,30})", name)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]


def abridged(items: Iterable[str], most: int = 12, separator: str = ", ") -> str:
    """The first few of `items`, and how many more there are, for a message."""
    every = list(items)
    shown = separator.join(every[:most])
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"


def shorten(value: object) -> str:
    """A value as a message quotes it."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
