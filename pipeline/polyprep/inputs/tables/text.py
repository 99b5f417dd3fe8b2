"""CSV, TSV and SNAP files, plain or compressed, streamed by Arrow's CSV reader."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
from polyprep.inputs.tables.layout import find_layout
from polyprep.inputs.tables.lines import FOOTER, WHITESPACE, IsNode, is_comment, is_number
from polyprep.inputs.tables.table import Table, shorten

_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 4 * 2**20  # also the longest row
_NULL = pa.scalar(None, pa.string())


class TextTable(Table):
    """Every cell is read as text, so that nothing is retyped before its column's part is known."""

    is_text = True

    def __init__(self, file: Location, name: str, text_format: TextFormat, is_node: IsNode) -> None:
        self.name, self._file, self._encoding = name, file, _checked_encoding(text_format.encoding)
        self._format = text_format
        lines = self._sample()
        self._layout = layout = find_layout(name, lines, text_format, is_node)
        self.columns, self.has_header = layout.columns, layout.has_header
        self.is_header_guessed = layout.is_header_guessed
        self.decimal, self.notes, self.warnings = layout.decimal, layout.notes, layout.warnings
        self.is_bipartite = bool(re.match(r"%\s*bip\b", lines[0]))  # KONECT's first line
        # The reader holds up to 32 blocks ahead, so they stay small; each must hold a whole row.
        self._block_bytes = int(np.clip(512 * max(map(len, lines)), 2**20, _SAMPLE_CHARACTERS))

    def read(self, columns: Sequence[int]) -> Iterator[tuple[NDArray[np.int64], list[pa.Array]]]:
        if self._layout.separator == WHITESPACE:
            for rows, (lines,) in self._parse([0], width=1):
                yield self._split_words(rows, lines, columns)
        else:
            width, prose = self._layout.width, self._layout.prose
            parsed = list(dict.fromkeys([*columns, *prose, width - 1]))
            for rows, arrays in self._parse(parsed, width):
                self._refuse_open_quote(rows, arrays[parsed.index(width - 1)])
                for column in prose:
                    self._refuse_stray_quote(rows, column, arrays[parsed.index(column)])
                # One call for all columns: in a wide table, each has few rows in a batch.
                cells = self._trim(pa.concat_arrays(arrays[: len(columns)]))
                arrays = [cells.slice(at, len(rows)) for at in range(0, len(cells), len(rows))]
                self._refuse_second_header(rows, columns, arrays)
                yield rows, arrays

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with open_plain(self._file) as stream:
                yield stream
        except (UnicodeError, OSError, pa.ArrowInvalid) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise self._encoding_error() from error
            if "straddl" in str(error):
                raise InputError(
                    f"{self.name} has a quote that is never closed, or a row far longer than its "
                    "first ones. Correct it, or save the table as Parquet."
                ) from error
            raise InputError(f"Cannot read {self.name}: {error}") from error

    def _encoding_error(self) -> InputError:
        return InputError(
            f"{self.name} is not {self._encoding} text. Name its encoding with --encoding, such "
            f"as cp1252 or utf-16{self._format.for_this_file('encoding', 'cp1252')}, or save it as "
            "a UTF-8 CSV file."
        )

    def _sample(self) -> list[str]:
        with self._open() as stream:
            text = io.TextIOWrapper(stream, self._encoding).read(_SAMPLE_CHARACTERS)
        lines = io.StringIO(text.removeprefix("\ufeff")).readlines()
        if lines and "\0" in lines[0]:
            raise self._encoding_error()
        if len(text) == _SAMPLE_CHARACTERS and len(lines) < 3:
            raise InputError(f"{self.name} has rows too long for text. Save it as Parquet.")
        return lines[: -1 if len(text) == _SAMPLE_CHARACTERS else None][:_SAMPLE_LINES]

    def _parse(
        self, columns: Sequence[int], width: int
    ) -> Iterator[tuple[NDArray[np.int64], list[pa.Array]]]:
        odd = _OddLines(self._layout.separator)
        line = self._layout.skipped_lines + 1
        with self._open() as stream:
            try:
                with pyarrow.csv.open_csv(stream, *self._options(columns, width, odd)) as reader:
                    for batch in reader:
                        if batch.num_rows:
                            rows = odd.number(line, batch.num_rows)
                            line = int(rows[-1]) + 1
                            yield rows, batch.columns
            except pa.ArrowInvalid as error:
                if odd.refused is not None:
                    row = odd.refused
                    raise self._ragged(row.number, row.actual_columns, row.text) from None
                if not any(sign in str(error) for sign in ("Empty CSV", "Could not skip")):
                    raise

    def _options(self, columns: Sequence[int], width: int, odd: "_OddLines") -> tuple[Any, ...]:
        names = [str(column) for column in range(width)]
        read = pyarrow.csv.ReadOptions(
            use_threads=False,  # Line numbers are known only to a single thread.
            block_size=self._block_bytes,
            skip_rows=self._layout.skipped_lines,
            column_names=names,
            encoding=self._encoding,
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
        )
        return read, parse, convert

    def _refuse_open_quote(self, rows: NDArray[np.int64], last_cells: pa.Array) -> None:
        """In the last column, it swallows whole rows and leaves the number of cells right.

        Such a cell ends with the file's last line end, or with the next quoted cell's quote.
        """
        text = last_cells.buffers()[2]
        if text is None or b"\n" not in text.to_pybytes():
            return
        separator, width = self._layout.separator, self._layout.width
        suspects = pc.match_substring_regex(last_cells, r'[\n"]$')
        for at in pc.indices_nonzero(suspects).to_pylist():
            _, line_end, last_line = last_cells[at].as_py().rstrip().rpartition("\n")
            if line_end and last_line.count(separator) >= width - 1:
                raise self._quote_error(int(rows[at]))

    def _refuse_stray_quote(self, rows: NDArray[np.int64], column: int, cells: pa.Array) -> None:
        """The next quote in its column closes it, so the cell holds the ends of two rows."""
        separator, after = self._layout.separator, self._layout.width - 1 - column
        for at in pc.indices_nonzero(pc.match_substring(cells, "\n")).to_pylist():
            first, *_, last = cells[at].as_py().split("\n")
            if (first.count(separator), last.count(separator)) == (after, column):
                raise self._quote_error(int(rows[at]))

    def _quote_error(self, line: int) -> InputError:
        return InputError(
            f"{self.place(line)} opens a quote that it does not close, so the next rows would be "
            "lost in that cell. Close the quote, or remove it."
        )

    def _refuse_second_header(
        self, rows: NDArray[np.int64], columns: Sequence[int], arrays: list[pa.Array]
    ) -> None:
        """As `cat *.csv` leaves. In a graph of words, though, `from,to` may be an edge."""
        pairs = zip(columns, arrays, strict=True)
        names = [(self.columns[at], cells) for at, cells in pairs]
        named = [(name, cells) for name, cells in names if name and not is_number(name)]
        if len(named) < 2 + (self._format.part == "edges"):
            return
        name, cells = named[-1]
        for at in pc.indices_nonzero(pc.equal(cells, name)).to_pylist():
            if all((cells[at].as_py() or "").lstrip("\ufeff") == name for name, cells in named):
                raise InputError(
                    f"{self.place(int(rows[at]))} repeats the header. Remove that line or, if "
                    "several files were joined, name their folder."
                )

    def _trim(self, cells: pa.Array) -> pa.Array:
        if self._layout.padded_quotes:
            cells = pc.replace_substring_regex(cells, r'^ +"(.*)"\s*$', r"\1")
        trimmed = pc.utf8_trim_whitespace(cells)
        if self._layout.width == 1:  # In a wider table, the footer is an odd line.
            trimmed = pc.replace_substring_regex(trimmed, FOOTER, "")
        lengths = pc.binary_length(trimmed)
        has_blanks = pc.min(lengths).as_py() == 0
        return pc.if_else(pc.equal(lengths, 0), _NULL, trimmed) if has_blanks else trimmed

    def _split_words(
        self, rows: NDArray[np.int64], lines: pa.Array, columns: Sequence[int]
    ) -> tuple[NDArray[np.int64], list[pa.Array]]:
        lines = pc.ascii_trim_whitespace(lines.fill_null(""))
        words = pc.ascii_split_whitespace(lines)
        counts = pc.list_value_length(words).to_numpy()
        blank, comment, remark = (
            pc.match_substring_regex(lines, pattern).to_numpy(zero_copy_only=False)
            for pattern in (f"^$|{FOOTER}", "^[#%]", r"^[#%]+(\s|$)")
        )
        if remark.any():
            marks = pa.array(self._layout.id_marks, pa.string())
            remark &= ~np.asarray(pc.is_in(pc.list_element(words, 0), marks))
        ragged = counts != self._layout.width
        kept = ~(blank | remark | (comment & ragged))
        for index in np.flatnonzero(kept & ragged)[:1]:
            raise self._ragged(int(rows[index]), int(counts[index]), lines[int(index)].as_py())
        words = words.filter(kept)
        return rows[kept], [pc.list_element(words, column) for column in columns]

    def _ragged(self, line: int, cells: int, text: str) -> InputError:
        separator = self._layout.separator.replace(WHITESPACE, " ")
        return InputError(
            f"{self.place(line)} has {counted(cells, 'cell')} where the table has "
            f"{self._layout.width}: {shorten(text)}. Correct or remove that line. If {separator!r} "
            "is not the separator, name it with --separator"
            f"{self._format.for_this_file('separator', 'tab')}."
        )


class _OddLines:
    """Decides on the lines that have the wrong number of cells, and keeps line numbers right."""

    def __init__(self, separator: str) -> None:
        self._blank = f'{separator} \t"'
        self._skipped: list[int] = []
        self.refused: Any = None

    def __call__(self, row: Any) -> str:
        text = row.text.strip(self._blank)
        if text and not is_comment(row.text) and not re.match(FOOTER, text):
            self.refused = self.refused or row
            return "error"
        self._skipped.append(row.number)
        return "skip"

    def number(self, first: int, count: int) -> NDArray[np.int64]:
        """The numbers of `count` lines from `first` on, passing over the skipped ones."""
        skipped = self._skipped[:]  # The reader may be adding to it.
        lines = np.arange(first, first + count + len(skipped), dtype=np.int64)
        if skipped:
            lines = lines[~np.isin(lines, skipped)][:count]
            del self._skipped[: int(np.searchsorted(skipped, lines[-1]))]
        return lines


def _checked_encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError:
        raise InputError(f"--encoding {name} is not a text encoding that Python knows.") from None
