"""Finds a text table's first row, and tells whether that row is a header.

A row with a known column name is the header. Without one, the rows below must tell: a word above
a column of numbers is a name, and one that is a node, or comes again further down, is data.
"""

import re
import shlex
from dataclasses import dataclass, field
from itertools import pairwise

from polyprep.core.errors import InputError
from polyprep.inputs.description import TextFormat
from polyprep.inputs.tables.columns import SOURCE_WORDS, TARGET_WORDS, USUAL_NAMES, key
from polyprep.inputs.tables.numbers import MISSING
from polyprep.inputs.tables.table import IsNode, shorten
from polyprep.inputs.tables.text.lines import (
    WHITESPACE,
    Line,
    TextRows,
    is_comment,
    is_number,
    rows_below,
)

_SERIAL = re.compile(r"[a-f]*\d[\da-f]*", re.IGNORECASE)
_LONGEST_CHANCE_COUNT = 8  # No longer row of data reads 0, 1, 2, ... by chance.
_LONGEST_TITLE = 20  # lines


@dataclass
class FirstRow:
    """The line at which the table starts, and what the user should know of that choice."""

    line: Line
    is_header: bool
    is_header_guessed: bool = False  # its names could as well be a row of ids
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def find_first_row(
    name: str,
    lines: list[Line],
    width: int,
    separator: str,
    text_format: TextFormat,
    is_node: IsNode,
) -> FirstRow:
    """The header, or the first row of data if there is none."""
    given = text_format.header
    header = named = _named_header(lines, width, text_format, is_node)
    # Between spaces, any comment may have as many words as a row has cells.
    if header is None and given == "auto" and separator not in (WHITESPACE, " "):
        header = _set_apart_header(lines, width, is_node)
    first = FirstRow(header or _past_titles(lines, width, is_node), header is not None)
    if header is None and given != "no":
        rival = _rival_header(lines, first.line, width)
        if rival and _is_evident_header(rival.cells, rows_below(lines, rival, width), is_node):
            first = FirstRow(rival, True)
        elif rival:
            first.warnings.append(_about_rival(name, first.line, rival, text_format.part))

    top, below = first.line.cells, rows_below(lines, first.line, width)
    if not first.is_header and given != "no":
        first.is_header = given == "yes" or _looks_like_header(top, below, is_node)
    if first.is_header and _has_levels(top, below):
        raise InputError(
            f"{name} has a header of several rows, as pandas writes for grouped columns. Save it "
            "with one row of names."
        )
    if named or given != "auto":
        return first
    if not first.is_header:
        remarks = first.warnings if _may_count_columns(top, below) else first.notes
        remarks.append(f"{name}: read the first row as data; if it is a header, pass --header yes.")
        return first
    first.is_header_guessed = not _is_evident_header(top, below, is_node)
    if not _tops_numbers(top, below):
        shown = shorten(" ".join(top))
        first.notes.append(f"{name}: read {shown} as the header; if it is data, pass --header no.")
    return first


def _named_header(
    lines: list[Line], width: int, text_format: TextFormat, is_node: IsNode
) -> Line | None:
    """The line with the most known names, among those that have nothing but titles above them."""
    # Single letters are too likely to be ids unless a flag names them, and numbers always are.
    known = {name for name in USUAL_NAMES if len(name) > 1}
    known |= {name for name in map(key, text_format.named_columns) if name and not name.isdecimal()}
    best, most = None, 0
    above: list[Line] = []
    for line in lines:
        if above and line.is_apart_from(above[-1]):
            above = []  # A blank line sets a block of export details apart.
        cells = _uncommented(line.cells)
        names = len(known.intersection(map(key, cells)))
        spare = 0 if line.is_remark(width) else 1  # R gives its first column no name.
        fits = len(cells) >= width - spare and not any(cells[width:])
        is_clear = all(other.is_remark(width) or other.filled < line.filled for other in above)
        if names == width and len(above) == 1:  # a row of group names, as wide as the header
            is_clear = is_clear or not any(is_node(c) or is_number(c) for c in above[0].cells)
        if 0 < names < width and all(map(is_node, cells)):
            names = 0  # In a graph of words, `class` is a node.
        if names > most and fits and is_clear and (spare or names > 1 or width == 1):
            best, most = line._replace(cells=cells), names
        above.append(line)
    return best


def _set_apart_header(lines: list[Line], width: int, is_node: IsNode) -> Line | None:
    """A row of unknown names that would be lost: in a comment, or below a title that is as wide."""
    for at, line in enumerate(lines[:_LONGEST_TITLE]):
        if is_number(line.cells[0]) or is_node(line.cells[0]) or line.is_data:
            break
        cells, below = _uncommented(line.cells), rows_below(lines, line, width)
        if len(cells) != width or width < 2 or len(below) < 2 or any(map(is_node, cells)):
            continue
        words = _words(cells, below)
        follows_gap = at > 0 and line.is_apart_from(lines[at - 1])
        if (follows_gap or line.is_remark(width)) and len(words) == width:
            _, ids = words[0]
            if ids and all(map(is_number, ids)) and is_number(lines[at + 1].cells[0]):
                return line._replace(cells=cells)
    return None


def _past_titles(lines: list[Line], width: int, is_node: IsNode) -> Line:
    """The first line that is neither a remark nor a title.

    A title is one cell, or has another width than the words below it.
    """
    for line, following in pairwise([*lines, lines[-1]]):
        text = line.cells[0]
        is_heading = len(line.cells) != width and not any(map(is_number, following.cells))
        is_title = (line.filled == 1 < width or is_heading) and text
        if not line.is_remark(width) and (not is_title or is_number(text) or is_node(text)):
            return line
    return lines[0]


def _rival_header(lines: list[Line], top: Line, width: int) -> Line | None:
    """A row of words after the first blank line below `top`. If it is the header, `top` is a title.

    It is no rival if its words are also values, or if all the lines are set apart.
    """
    lines = lines[lines.index(top) :]
    gaps = [line.is_apart_from(above) for above, line in pairwise(lines)]
    if width < 2 or all(gaps) or not any(gaps[:_LONGEST_TITLE]):
        return None
    rest = [line for line in lines[gaps.index(True) + 1 :] if not line.is_remark(width)]
    if len(rest) < 2 or len(cells := rest[0].cells) != width or not _are_words(cells):
        return None
    below = [line.cells for line in rest[1:]]
    values = {cell for row in below for cell in row if cell}
    is_new = values.isdisjoint([*cells, top.cells[0]])
    return rest[0] if is_new and _looks_like_header(cells, below, lambda _: False) else None


def _about_rival(name: str, top: Line, rival: Line, part: str) -> str:
    flags = ["--source-column", "--target-column"] if part == "edges" else ["--id-column"]

    def naming(line: Line) -> str:
        pairs = zip(flags, filter(None, line.cells), strict=False)
        return " ".join(f"{flag} {shlex.quote(cell)}" for flag, cell in pairs)

    return (
        f"{name}: read line {rival.number}, {shorten(' '.join(rival.cells))}, as data. If it is "
        f"the header, below a title, name its columns, as in {naming(rival)}. If the header is "
        f"line {top.number}, name those, as in {naming(top)}. If there is none, pass --header no."
    )


def _is_evident_header(top: list[str], below: TextRows, is_node: IsNode) -> bool:
    """Whether a row of unknown names is unlike the rows below it, or names an edge's two ends."""
    if not _are_words(top) or any(map(is_node, top)):
        return False
    names, ids = set(map(key, top)), [row[0] for row in below]
    are_serials = _shape(top[0]) == top[0] and all(re.search(r"\d", cell) for cell in ids)
    return (
        _tops_numbers(top, below)
        or bool(names & SOURCE_WORDS and names & TARGET_WORDS)
        or (len(ids) > 1 and (are_serials or all(map(is_node, ids))))
    )


def _looks_like_header(top: list[str], below: TextRows, is_node: IsNode) -> bool:
    """Whether a row of unknown names is more likely a header than data."""
    words = _words(top, below)
    if any(is_node(cell) or cell in under for cell, under in words):
        return False
    if _tops_numbers(top, below) or (_counts_columns(top) and _cannot_be_data(top, below, is_node)):
        return True
    # `u12` above `u7` is an id, though it is unknown.
    if any(_shape(cell) in map(_shape, under) for cell, under in words):
        return False
    return len(words) == sum(map(bool, top))


def _tops_numbers(top: list[str], below: TextRows) -> bool:
    """Whether a word stands above a column of numbers, which only a header does."""
    return any(under and all(map(is_number, under)) for _, under in _words(top, below))


def _counts_columns(top: list[str]) -> bool:
    """Whether the row reads `0,1,2`, as pandas heads the columns that have no names."""
    names = top if top[0] else top[1:]
    return len(top) > 1 and names == [str(number) for number in range(len(names))]


def _cannot_be_data(top: list[str], below: TextRows, is_node: IsNode) -> bool:
    """Whether the rows below are unlike a row that reads `0,1,2`."""
    if not top[0] or len(top) > _LONGEST_CHANCE_COUNT:
        return True
    if not below:
        return False
    columns, cells = list(zip(*below, strict=True)), {cell for row in below for cell in row}
    # pandas writes a point in every float, so a row of its floats has no plain whole number.
    lacks_integers = [
        any(column) and not any(re.fullmatch(r"-?\d+", cell) for cell in column)
        for column in columns
    ]
    if lacks_integers[0] or (not is_node("0") and is_node(below[0][0])):
        return True
    if len(top) > 2:
        return all(lacks_integers[1:]) or (len(below) > 3 and cells <= {"0", "1"})
    if len(columns) != 2 or len(below) <= 3 or not all(map(str.isdecimal, cells)):
        return False
    # An edge list starts with 0,1 if it is sorted, or numbers its nodes as they appear.
    sources, targets = (list(map(int, column)) for column in columns)
    is_sorted = sources == sorted(sources) or targets == sorted(targets)
    return not is_sorted and min(sources[0], targets[0]) > 3


def _may_count_columns(top: list[str], below: TextRows) -> bool:
    """Whether a row that was taken as data may be pandas' header. `0,1` is a common first edge."""
    cells = [cell for row in below for cell in row]
    if top == ["0"]:
        return bool(cells) and not any(map(str.isdecimal, cells))
    # After a real edge 0,1, a list goes on from one of those nodes, or comes back to one.
    stands_apart = len(below) > 2 and {"0", "1"}.isdisjoint(cells)
    return _counts_columns(top) and (len(top) > 2 or stands_apart)


def _has_levels(top: list[str], below: TextRows) -> bool:
    """pandas heads grouped columns with a row for each level, and one for the index's name."""
    if top[0] or len(below) < 2 or below[0][0]:
        return False
    return all(below[0][1:]) and bool(below[1][0]) and not any(below[1][1:])


def _uncommented(cells: list[str]) -> list[str]:
    if not is_comment(cells[0]):
        return cells
    first = cells[0].lstrip("#% ")
    return [first, *cells[1:]] if first else cells[1:]


def _words(top: list[str], below: TextRows) -> list[tuple[str, set[str]]]:
    """The cells of `top` that could be names, each with the values under it."""
    return [
        (
            cell,
            {under for row in below for under in row[at : at + 1] if under.lower() not in MISSING},
        )
        for at, cell in enumerate(top)
        if _is_word(cell)
    ]


def _are_words(cells: list[str]) -> bool:
    return all(_is_word(cell) for cell in cells if cell)


def _is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in MISSING


def _shape(cell: str) -> str:
    """An id without its serial number: `u0` for both `u12` and `u7`."""
    return _SERIAL.sub("0", cell)
