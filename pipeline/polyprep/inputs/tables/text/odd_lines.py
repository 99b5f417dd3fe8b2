"""Lines of a text table that do not split into its columns: what becomes of them, and why."""

import csv
import re
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from polyprep.inputs.description import TextFormat
from polyprep.inputs.tables.table import Batch
from polyprep.inputs.tables.text.layout import TextLayout
from polyprep.inputs.tables.text.lines import FOOTER, WHITESPACE, csv_rows, is_comment, is_number


class OddLines:
    """Arrow's reader calls this for a line with the wrong number of cells, to skip or refuse it.

    A row that only leaves off its last blanks, or has a cell such as the second in `a, "b, c"`, is
    skipped there, and put back here.
    """

    def __init__(self, layout: TextLayout) -> None:
        self._layout = layout
        self._skipped: list[int] = []
        self.short_rows: deque[tuple[int, list[str]]] = deque()  # line numbers, and all the cells
        self.refused: pyarrow.csv.InvalidRow | None = None

    def __call__(self, row: pyarrow.csv.InvalidRow) -> str:
        layout = self._layout
        text = row.text.strip(f'{layout.separator} \t"')
        if text and not is_comment(row.text) and not re.match(FOOTER, text):
            cells = _cells(row, layout)
            if not layout.least_width <= len(cells) <= layout.width:
                self.refused = self.refused or row
                return "error"
            self.short_rows.append((row.number, cells + [""] * (layout.width - len(cells))))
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

    def with_short_rows(
        self, rows: NDArray[np.int64], arrays: list[pa.Array], columns: Sequence[int]
    ) -> Batch:
        """A batch, with the short rows before its end in their places."""
        if not self.short_rows or self.short_rows[0][0] > rows[-1]:
            return rows, arrays
        numbers, added = self.take_short_rows(columns, before=rows[-1])
        rows = np.append(rows, numbers)
        order, pairs = rows.argsort(), zip(arrays, added, strict=True)
        return rows[order], [pa.concat_arrays(pair).take(order) for pair in pairs]

    def take_short_rows(self, columns: Sequence[int], before: float = np.inf) -> Batch:
        taken = []
        while self.short_rows and self.short_rows[0][0] < before:
            taken.append(self.short_rows.popleft())
        numbers, rows = zip(*taken, strict=True)
        return np.array(numbers), [pa.array([row[at] for row in rows]) for at in columns]


def _cells(row: pyarrow.csv.InvalidRow, layout: TextLayout) -> list[str]:
    """No cells, if the row's quotes or escapes are in doubt."""
    text = row.text
    is_open = row.actual_columns > layout.width and text.count('"') % 2
    if is_open or re.search(r'\n|\\"|\\$', text):
        return []
    with suppress(csv.Error):  # A cell is past the module's limit, or has a line end.
        return list(next(csv_rows([text], layout.separator)))
    return []


def hides_rows(cell: str, column: int, layout: TextLayout, is_csv: Callable[[], bool]) -> bool:
    """Whether a cell of several lines is the work of a stray quote, closed only rows later.

    It then holds the end of one row and the start of another. An address may look so too, and so
    there must be a second sign. `is_csv` reads the whole file to see if its quotes are all sound.
    """
    separator = layout.separator
    first, *rest = re.split(r"[\r\n]+", cell.rstrip("\r\n"))
    if not rest or rest[-1].count(separator) != column:
        return False
    if (first_width := column + 1 + first.count(separator)) != layout.width:
        return layout.least_width <= first_width < layout.width and not is_csv()
    joined = enumerate((rest[-1] + first).split(separator))
    numbers = [is_number(part.strip()) for at, part in joined if at not in layout.word_columns]
    return separator in "\t|" or (bool(numbers) and all(numbers)) or not is_csv()


def about_quotes(text: str, text_format: TextFormat) -> str:
    """Advice on `text`, in which a quote is not closed."""
    if '\\"' in text and not text_format.escape:
        way, advice = "backslash", "If a backslash escapes quotes, as Spark writes them"
    elif re.search(r"\\[\t\n]", text) and not text_format.escape:
        way, advice = "mysql", "If this is MySQL's export, in which quotes enclose nothing"
    else:
        way, advice = "none", "Close or remove the quote. If quotes never enclose cells here"
    return f"{advice}, {_pass('escape', way, text_format)}"


def about_ragged(text: str, layout: TextLayout, text_format: TextFormat) -> str:
    """The likely cause of a line with the wrong number of cells, and what to do."""
    separator = layout.separator.replace(WHITESPACE, " ")
    if '\\"' in text or ('"' in text and ("\n" in text.strip() or text.count('"') % 2)):
        return f"A quote in it seems not to be closed. {about_quotes(text, text_format)}"
    if not text_format.escape and (text.endswith("\\") or f"\\{separator}" in text):
        fact = "If a backslash escapes separators and line ends, as MySQL writes them,"
        return f"{fact} {_pass('escape', 'mysql', text_format)}"
    if separator == "\t" and len(text.split()) == layout.width:
        fact = "It has spaces where other rows have tabs. To split at both,"
        return f"{fact} {_pass('separator', 'space', text_format)}"
    if separator == " " and "\t" in text and " " in text:
        fact = "It has both tabs and spaces. If only tabs separate cells,"
        return f"{fact} {_pass('separator', 'tab', text_format)}"
    return (
        f"Correct or remove that line. If {separator!r} is not the separator, name it with "
        f"--separator{text_format.for_this_file('separator', 'tab')}."
    )


def _pass(setting: str, value: str, text_format: TextFormat) -> str:
    return f"pass --{setting} {value}{text_format.for_this_file(setting, value)}."
