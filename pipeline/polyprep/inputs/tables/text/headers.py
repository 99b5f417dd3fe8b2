"""Finds a text table's first row, and tells whether that row is a header."""

import re
from itertools import pairwise

from polyprep.inputs.tables.columns import SOURCE_WORDS, TARGET_WORDS, key
from polyprep.inputs.tables.numbers import MISSING
from polyprep.inputs.tables.table import IsNode
from polyprep.inputs.tables.text.lines import Line, is_comment, is_number

_SERIAL = re.compile(r"[a-f]*\d[\da-f]*", re.IGNORECASE)
_LONGEST_CHANCE_COUNT = 8  # No longer row of data reads 0, 1, 2, ... by chance.
_LONGEST_TITLE = 20  # lines
TextRows = list[list[str]]


def named_header(
    lines: list[Line], width: int, known: frozenset[str], is_node: IsNode
) -> Line | None:
    """The line with the most `known` names, among those that have nothing but titles above them."""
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


def set_apart_header(lines: list[Line], width: int, is_node: IsNode) -> Line | None:
    """A row of unknown names that would be lost: in a comment, or below a title that is as wide."""
    for above, line in zip([None, *lines], lines[:_LONGEST_TITLE], strict=False):
        if is_number(line.cells[0]) or is_node(line.cells[0]) or line.is_data:
            break
        cells, rest = _uncommented(line.cells), lines[lines.index(line) + 1 :]
        below = [other.cells for other in rest if len(other.cells) == width]
        if len(cells) != width or width < 2 or len(below) < 2 or any(map(is_node, cells)):
            continue
        words = _words(cells, below)
        follows_gap = above is not None and line.is_apart_from(above)
        if (follows_gap or line.is_remark(width)) and len(words) == width:
            tops_ids = words[0][1] and all(map(is_number, words[0][1]))
            if tops_ids and is_number(rest[0].cells[0]):
                return line._replace(cells=cells)
    return None


def rival_header(lines: list[Line], top: Line, width: int) -> Line | None:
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
    return rest[0] if is_new and looks_like_header(cells, below, lambda _: False) else None


def is_evident_header(top: list[str], below: TextRows, is_node: IsNode) -> bool:
    """Whether a row of unknown names is unlike the rows below it, or names an edge's two ends."""
    if not _are_words(top) or any(map(is_node, top)):
        return False
    names, ids = set(map(key, top)), [row[0] for row in below]
    are_serials = _shape(top[0]) == top[0] and all(re.search(r"\d", cell) for cell in ids)
    return (
        tops_numbers(top, below)
        or bool(names & SOURCE_WORDS and names & TARGET_WORDS)
        or (len(ids) > 1 and (are_serials or all(map(is_node, ids))))
    )


def first_row(lines: list[Line], width: int, is_node: IsNode) -> Line:
    """Past remarks and titles. A title is one cell, or has another width than the words below."""
    for line, following in zip(lines, [*lines[1:], lines[-1]], strict=True):
        text = line.cells[0]
        is_heading = len(line.cells) != width and not any(map(is_number, following.cells))
        is_title = (line.filled == 1 < width or is_heading) and text
        if not line.is_remark(width) and (not is_title or is_number(text) or is_node(text)):
            return line
    return lines[0]


def looks_like_header(top: list[str], below: TextRows, is_node: IsNode) -> bool:
    """For a first row that holds no known name."""
    words = _words(top, below)
    if any(is_node(cell) or cell in under for cell, under in words):
        return False
    if tops_numbers(top, below) or (counts_columns(top) and _cannot_be_data(top, below, is_node)):
        return True
    # `u12` above `u7` is an id, though it is unknown.
    if any(_shape(cell) in map(_shape, under) for cell, under in words):
        return False
    return len(words) == sum(map(bool, top))


def tops_numbers(top: list[str], below: TextRows) -> bool:
    """Whether a word stands above a column of numbers, which only a header does."""
    return any(under and all(map(is_number, under)) for _, under in _words(top, below))


def counts_columns(top: list[str]) -> bool:
    """Whether the row reads `0,1,2`, as pandas heads the columns that have no names."""
    names = top if top[0] else top[1:]
    return len(top) > 1 and names == [str(number) for number in range(len(names))]


def counts_vectors(top: list[str], width: int) -> bool:
    """Whether the row is word2vec's first line: the number of vectors, and their length."""
    return width > 2 and len(top) == 2 and top[0].isdecimal() and top[1] == str(width - 1)


def may_count_columns(top: list[str], below: TextRows) -> bool:
    """Whether a row that was taken as data may be pandas' header. `0,1` is a common first edge."""
    cells = [cell for row in below for cell in row]
    if top == ["0"]:
        return bool(cells) and not any(map(str.isdecimal, cells))
    # After a real edge 0,1, a list goes on from one of those nodes, or comes back to one.
    stands_apart = len(below) > 2 and {"0", "1"}.isdisjoint(cells)
    return counts_columns(top) and (len(top) > 2 or stands_apart)


def has_levels(top: list[str], below: TextRows) -> bool:
    """pandas heads grouped columns with a row for each level, and one for the index's name."""
    if top[0] or len(below) < 2 or below[0][0]:
        return False
    return all(below[0][1:]) and bool(below[1][0]) and not any(below[1][1:])


def column_names(header: Line | None, data: TextRows, width: int) -> tuple[str, ...]:
    """Without the last columns, if they are only the padding of trailing separators."""
    names = header.cells if header else []
    if header and len(names) == width - 1 and any(row[-1] for row in data):
        names = ["", *names]  # R names every column but the first.
    if header:  # A column with values and no cell in the header goes by its number.
        beyond = range(len(names), width)
        names = names + [str(at + 1) * any(any(row[at : at + 1]) for row in data) for at in beyond]
    names = (names + [""] * width)[:width]
    while len(names) > 1 and not names[-1] and not any(any(row[len(names) - 1 :]) for row in data):
        names.pop()
    return tuple(names)


def _cannot_be_data(top: list[str], below: TextRows, is_node: IsNode) -> bool:
    """Whether the rows below are unlike a row that reads `0,1,2`."""
    if not top[0] or len(top) > _LONGEST_CHANCE_COUNT:
        return True
    if not below:
        return False
    # pandas writes a point in every float, so a row of its floats has no plain whole number.
    lacks_integers = [
        any(column) and not any(re.fullmatch(r"-?\d+", cell) for cell in column)
        for column in zip(*below, strict=True)
    ]
    is_no_id = not is_node("0") and is_node(below[0][0])
    are_flags = len(below) > 3 and all(cell in ("0", "1") for row in below for cell in row)
    is_wide = len(top) > 2
    if not is_wide and len(below) > 3 and all(cell.isdecimal() for row in below for cell in row):
        # An edge list starts with 0,1 if it is sorted, or numbers its nodes as they appear.
        sources, targets = ([int(cell) for cell in column] for column in zip(*below, strict=True))
        is_sorted = sources == sorted(sources) or targets == sorted(targets)
        is_no_id |= not is_sorted and min(sources[0], targets[0]) > 3
    return lacks_integers[0] or is_no_id or (is_wide and (all(lacks_integers[1:]) or are_flags))


def _uncommented(cells: list[str]) -> list[str]:
    if not is_comment(cells[0]):
        return cells
    first = cells[0].lstrip("#% ")
    return [first, *cells[1:]] if first else cells[1:]


def _words(top: list[str], below: TextRows) -> list[tuple[str, set[str]]]:
    """The cells of `top` that could be names, each with the values under it."""
    return [
        (cell, {value for row in below for value in row[at : at + 1] if not _is_missing(value)})
        for at, cell in enumerate(top)
        if not (is_number(cell) or _is_missing(cell))
    ]


def _are_words(cells: list[str]) -> bool:
    return not any(is_number(cell) or _is_missing(cell) for cell in cells if cell)


def _shape(cell: str) -> str:
    return _SERIAL.sub("0", cell)


def _is_missing(cell: str) -> bool:
    return cell.lower() in MISSING
