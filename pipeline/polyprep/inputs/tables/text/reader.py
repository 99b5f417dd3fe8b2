"""CSV, TSV and SNAP files, plain or compressed, streamed by Arrow's CSV reader."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.core.sizes import counted
from polyprep.inputs.description import TextFormat
from polyprep.inputs.formats.compression import open_plain
from polyprep.inputs.formats.encodings import checked_encoding, encoding_error, marked_encoding
from polyprep.inputs.tables.table import (
    BLANKS,
    Batch,
    Batches,
    IsNode,
    Table,
    holds_any,
    matches,
    shorten,
    with_blanks,
)
from polyprep.inputs.tables.text.escapes import PlainCsv, find_stand_ins, restored
from polyprep.inputs.tables.text.layout import find_layout
from polyprep.inputs.tables.text.lines import FOOTER, WHITESPACE, is_number
from polyprep.inputs.tables.text.odd_lines import OddLines, about_quotes, about_ragged, hides_rows

_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 4 * 2**20  # also the longest row
_PADDED_QUOTES = r'^ +"(.*)"\s*$'


class TextTable(Table):
    """Every cell is read as text, so that nothing is retyped before its column's part is known."""

    is_text, row_word = True, "line"

    def __init__(self, file: Location, name: str, text_format: TextFormat, is_node: IsNode) -> None:
        self.name, self._file, self._encoding = name, file, checked_encoding(text_format.encoding)
        self._format, self._stand_ins = text_format, find_stand_ins(text_format)
        with self._naming_faults(), self._open_bytes() as stream:
            self._encoding = marked_encoding(stream.read(4)) or self._encoding
        lines = self._sample()
        self._layout = layout = find_layout(name, lines, text_format, is_node)
        self.columns = tuple(restored(pa.array(layout.columns), self._stand_ins).to_pylist())
        self.has_header = layout.has_header
        self.is_header_guessed = layout.is_header_guessed
        self.decimal, self.notes, self.warnings = layout.decimal, layout.notes, layout.warnings
        self.is_bipartite = bool(re.match(r"%\s*bip\b", lines[0]))  # KONECT's first line
        # The reader holds up to 32 blocks ahead, so they stay small; each must hold a whole row.
        self._block_bytes = int(np.clip(512 * max(map(len, lines)), 2**20, _SAMPLE_CHARACTERS))

    def read(self, columns: Sequence[int]) -> Batches:
        if self._layout.separator == WHITESPACE:
            for rows, (lines,) in self._parse([0], width=1):
                yield self._split_words(rows, self._checked(lines), columns)
        else:
            parsed = list(dict.fromkeys([*columns, *self._layout.word_columns]))
            for rows, arrays in self._parse(parsed, self._layout.width):
                # One call for all columns: in a wide table, each has few rows in a batch.
                cells = pa.concat_arrays(arrays)
                self._refuse_stray_quote(rows, parsed, cells)
                self._refuse_filled_padding(rows, dict(zip(parsed, arrays, strict=True)))
                used = self._checked(cells[: len(rows) * len(columns)])
                if holds_any(cells, '"'):
                    self._refuse_split_quote(rows, cells)
                    used = _without_padded_quotes(used)
                cells = self._trim(used)
                arrays = [cells.slice(at, len(rows)) for at in range(0, len(cells), len(rows))]
                self._refuse_second_header(rows, columns, arrays)
                yield rows, arrays

    def _open_bytes(self) -> AbstractContextManager[Any]:
        return open_plain(self._file)

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, str]]:
        """The bytes for the CSV reader, and their encoding."""
        with self._naming_faults(), self._open_bytes() as stream:
            if self._stand_ins:
                yield io.BufferedReader(PlainCsv(stream, self._encoding, self._format)), "utf-8"
            else:
                yield stream, self._encoding

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise self._encoding_error() from error
        except (OSError, pa.ArrowInvalid) as error:
            if "straddl" in str(error):
                raise InputError(
                    f"{self.name} has a quote that is never closed, or a row far longer than its "
                    f"first ones. {about_quotes('', self._format)} Save very long rows as Parquet."
                ) from error
            raise InputError(f"Cannot read {self.name}: {error}") from error

    def _encoding_error(self) -> InputError:
        return encoding_error(self.name, self._encoding, self._format)

    def _sample(self) -> list[str]:
        with self._open() as (stream, encoding):
            text = io.TextIOWrapper(stream, encoding).read(_SAMPLE_CHARACTERS)
        lines = io.StringIO(text.removeprefix("\ufeff")).readlines()
        if lines and "\0" in lines[0]:
            raise self._encoding_error()
        if len(text) == _SAMPLE_CHARACTERS:
            if len(lines) < 3:
                raise InputError(f"{self.name} has rows too long for text. Save it as Parquet.")
            lines.pop()  # It may be cut short.
        return lines[:_SAMPLE_LINES]

    def _parse(self, columns: Sequence[int], width: int) -> Batches:
        odd = OddLines(self._layout)
        line = self._layout.skipped_lines + 1
        with self._open() as (stream, encoding):
            try:
                options = self._options(columns, width, encoding, odd)
                with pyarrow.csv.open_csv(stream, *options) as reader:
                    for batch in reader:
                        if batch.num_rows:
                            rows = odd.number(line, batch.num_rows)
                            line = int(rows[-1]) + 1
                            yield odd.with_short_rows(rows, batch.columns, columns)
            except pa.ArrowInvalid as error:
                if odd.refused is not None:
                    row = odd.refused
                    raise self._ragged_error(row.number, row.actual_columns, row.text) from None
                if not any(sign in str(error) for sign in ("Empty CSV", "Could not skip")):
                    raise
        if odd.short_rows:
            yield odd.take_short_rows(columns)

    def _options(
        self, columns: Sequence[int], width: int, encoding: str, odd: OddLines
    ) -> tuple[Any, ...]:
        names = [str(column) for column in range(width)]
        read = pyarrow.csv.ReadOptions(
            use_threads=False,  # Line numbers are known only to a single thread.
            block_size=self._block_bytes,
            skip_rows=self._layout.skipped_lines,
            column_names=names,
            encoding=encoding,
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter=self._layout.separator,
            quote_char=self._layout.separator != WHITESPACE and '"',
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=odd,
        )
        convert = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            include_columns=[names[column] for column in columns],
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,  # `_checked` does, for the columns that are used.
        )
        return read, parse, convert

    def _refuse_stray_quote(
        self, rows: NDArray[np.int64], columns: list[int], cells: pa.Array
    ) -> None:
        """`cells` are those of `columns`, one column after another."""
        if self._format.escape == '"' or not holds_any(cells, "\r\n"):
            return
        cells = cells.view(pa.binary())  # Unused columns may be in any encoding.
        for at in pc.indices_nonzero(pc.match_substring_regex(cells, "[\r\n]")).to_pylist():
            cell = cells[at].as_py().decode(errors="replace")
            if hides_rows(cell, columns[at // len(rows)], self._layout, lambda: self._is_csv):
                raise InputError(
                    f"{self.place(int(rows[at % len(rows)]))} opens a quote that it does not "
                    f"close, so the next rows would be lost. {about_quotes(cell, self._format)} "
                    "If the cell does span lines, pass --escape '\"'."
                )

    def _refuse_split_quote(self, rows: NDArray[np.int64], cells: pa.Array) -> None:
        """`a, "b, c"` passes for three cells, in a row that leaves off the third."""
        opens, closes = (
            matches(cells.view(pa.binary()), pattern).reshape(-1, len(rows)).any(axis=0)
            for pattern in (r'^ +"[^"]*$', r'^[^"]*"\s*$')
        )
        if (are_split := opens & closes).any():
            raise InputError(
                f"{self.place(int(rows[are_split.argmax()]))} has a space before a quote, which "
                "may or may not enclose a separator. Remove the space if it does, and otherwise "
                "pass --escape none."
            )

    def _refuse_filled_padding(self, rows: NDArray[np.int64], arrays: dict[int, pa.Array]) -> None:
        for column in self._layout.padding:
            if (are_filled := matches(arrays[column].view(pa.binary()), r"\S")).any():
                raise InputError(
                    f"{self.place(int(rows[are_filled.argmax()]))} has a value in column "
                    f"{column + 1}, which is blank in the first lines and has no name. Give the "
                    "file a header that names every column."
                )

    @cached_property
    def _is_csv(self) -> bool:
        """Whether every quote that opens a cell is closed at the end of one."""
        with self._open() as (stream, encoding):
            text = io.TextIOWrapper(stream, encoding, newline="")
            try:
                deque(csv.reader(text, delimiter=self._layout.separator, strict=True), maxlen=0)
            except csv.Error as error:
                return "field limit" in str(error)
        return True

    def _refuse_second_header(
        self, rows: NDArray[np.int64], columns: Sequence[int], arrays: list[pa.Array]
    ) -> None:
        """As `cat *.csv` leaves. In a graph of words, though, `from,to` may be an edge."""
        names = [(self.columns[at], cells) for at, cells in zip(columns, arrays, strict=True)]
        named = [(name, cells) for name, cells in names if name and not is_number(name)]
        if len(named) < (3 if self._format.part == "edges" else 2):
            return
        name, cells = named[-1]
        for at in pc.indices_nonzero(pc.equal(cells, name)).to_pylist():
            if all((cells[at].as_py() or "").lstrip("\ufeff") == name for name, cells in named):
                raise InputError(
                    f"{self.place(int(rows[at]))} repeats the header. Remove that line or, if "
                    "several files were joined, name their folder."
                )

    def _checked(self, cells: pa.Array) -> pa.Array:
        try:
            cells.validate(full=True)
        except pa.ArrowInvalid as error:
            raise self._encoding_error() from error
        return cells

    def _trim(self, cells: pa.Array) -> pa.Array:
        trimmed = pc.utf8_trim_whitespace(cells)
        if self._layout.width == 1:  # In a wider table, the footer is an odd line.
            trimmed = pc.replace_substring_regex(trimmed, FOOTER, "")
        return with_blanks(restored(trimmed, self._stand_ins), BLANKS)

    def _split_words(
        self, rows: NDArray[np.int64], lines: pa.Array, columns: Sequence[int]
    ) -> Batch:
        """Split whole lines at any run of spaces and tabs, and leave out the comments."""
        lines = pc.ascii_trim_whitespace(lines.fill_null(""))
        words = pc.ascii_split_whitespace(lines)
        counts = pc.list_value_length(words).to_numpy()
        blank, comment = matches(lines, f"^$|{FOOTER}"), matches(lines, "^[#%]")
        remark = matches(lines, r"^[#%]+(\s|$)")
        if remark.any():
            marks = pa.array(self._layout.id_marks, pa.string())
            remark &= ~np.asarray(pc.is_in(pc.list_element(words, 0), marks))
        ragged = counts != self._layout.width
        kept = ~(blank | remark | (comment & ragged))
        if (wrong := kept & ragged).any():
            at = int(wrong.argmax())
            raise self._ragged_error(int(rows[at]), int(counts[at]), lines[at].as_py())
        words = words.filter(kept)
        arrays = (restored(pc.list_element(words, column), self._stand_ins) for column in columns)
        return rows[kept], [with_blanks(array, BLANKS) for array in arrays]

    def _ragged_error(self, line: int, cells: int, text: str) -> InputError:
        counts = f"{counted(cells, 'cell')} where the table has {self._layout.width}"
        advice = about_ragged(text, self._layout, self._format)
        return InputError(f"{self.place(line)} has {counts}: {shorten(text)}. {advice}")


def _without_padded_quotes(cells: pa.Array) -> pa.Array:
    """Arrow's reader leaves the quotes of `a, "b"` in the value."""
    if not (are_quoted := matches(cells, _PADDED_QUOTES)).any():
        return cells
    inner = pc.replace_substring_regex(cells, _PADDED_QUOTES, r"\1")
    return pc.if_else(are_quoted, pc.replace_substring(inner, '""', '"'), cells)
