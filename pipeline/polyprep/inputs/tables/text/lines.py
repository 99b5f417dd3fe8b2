"""The first lines of a text file as rows of cells, from which its layout is worked out."""

import csv
import re
from collections import Counter
from typing import Any, NamedTuple

# Stands for any run of spaces and tabs, as in SNAP's files. No text holds this character, so as a
# separator it makes Arrow's reader hand over whole lines.
WHITESPACE = "\x1f"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|true|false|nan", re.IGNORECASE)
_COMMENT = re.compile(r"\s*[#%]")
# psql draws a rule under the header, and counts the rows below the table.
_RULE = re.compile(r"-{3,}(\+-+)*")
FOOTER = r"^\(\d+ rows?\)$"
TextRows = list[list[str]]


class Line(NamedTuple):
    """One line that is not blank, split into cells."""

    number: int  # from 1
    last_number: int  # A quoted cell may span several lines.
    cells: list[str]
    is_data: bool = False  # if so, a first cell `#` or `%` is an id, and starts no comment

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    def is_apart_from(self, above: "Line") -> bool:
        """Whether a blank line stands between them."""
        return above.last_number < self.number - 1

    def is_remark(self, width: int) -> bool:
        """`# Nodes: 5` is a remark. `#python,#rust` is not, if the table has two columns."""
        first = self.cells[0]
        is_ragged = len(self.cells) != width
        return is_comment(first) and not self.is_data and (is_ragged or not first[1:2].strip("#% "))


def is_comment(text: str) -> bool:
    return bool(_COMMENT.match(text))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def split_lines(texts: list[str], separator: str) -> list[Line]:
    """The lines that are not blank, and no footer. A rule counts as part of the line above it."""
    kept: list[Line] = []
    for line in _split(texts, separator):
        text = " ".join(line.cells)
        if len(kept) == 1 and _RULE.fullmatch(text):
            kept[0] = kept[0]._replace(last_number=line.last_number)
        elif line.filled and not re.match(FOOTER, text):
            kept.append(line)
    return kept


def csv_rows(texts: list[str], separator: str) -> Any:
    """A `csv.reader` to which, unlike to Arrow's, a quote after a space opens a cell."""
    return csv.reader(texts, delimiter=separator, skipinitialspace=separator != " ")


def _split(texts: list[str], separator: str) -> list[Line]:
    if separator == WHITESPACE:
        return [Line(number, number, text.split()) for number, text in enumerate(texts, 1)]
    lines, number = [], 1
    reader = csv_rows(texts, separator)
    try:
        for cells in reader:
            lines.append(Line(number, reader.line_num, [cell.strip() for cell in cells]))
            number = reader.line_num + 1
    except csv.Error:  # With the wrong separator a wide row is one cell, past the module's limit.
        pass
    return lines


def usual_width(lines: list[Line]) -> tuple[int, float]:
    """The commonest number of cells, and the share of lines that have it."""
    data = [line for line in lines if not is_comment(line.cells[0])] or lines
    widths = Counter(len(line.cells) for line in data)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return width, widths[width] / max(len(data), 1)


def rows_below(lines: list[Line], top: Line, width: int) -> TextRows:
    """The cells of the lines after `top` that are as wide as the table."""
    return [line.cells for line in lines if line.number > top.number and len(line.cells) == width]
