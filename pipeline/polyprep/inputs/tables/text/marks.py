"""Which character separates a text file's cells, and which is the decimal mark of its numbers."""

import re

from polyprep.core.errors import InputError
from polyprep.inputs.tables.columns import key
from polyprep.inputs.tables.table import IsNode
from polyprep.inputs.tables.text.lines import (
    WHITESPACE,
    TextRows,
    is_comment,
    is_number,
    split_lines,
    usual_width,
)

_SEPARATORS = ("\t", ";", "|", ",")  # A comma comes last, since it may be a decimal mark.
_VECTOR_NAMES = ("feat", "feats", "feature", "features", "emb", "embedding", "vector", "vec")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # 1,234
_BOTH_MARKS = re.compile(r"[-+]?[1-9]\d{0,2}([.\s]\d{3})+,\d+")  # 1.234,5
_PAIR = re.compile(r"-?\d+,(0|[1-9]\d{0,2})")  # 3,7


def find_separator(name: str, texts: list[str], given: str | None, is_node: IsNode) -> str:
    """The one that is `given`, or else the one that splits the most lines into equally many cells.

    Spaces are the last resort, since ids and titles may have them too.
    """
    data = [text.strip() for text in texts if text.strip() and not is_comment(text)]
    space = " " if any('"' in text for text in data) else WHITESPACE
    if given is not None:
        return _checked(given, space)

    def share(separator: str) -> float:
        width, share = usual_width(split_lines(texts, separator))
        return share if width > 1 else 0

    def is_row(text: str) -> bool:
        return all(is_node(word) or is_number(word) for word in text.split())

    best = max(_SEPARATORS, key=share)
    if best == "\t" and share(best):
        # A first column holds ids, so `1 2 1<tab>9` has four cells.
        starts = [text.partition("\t")[0] for text in data]
        if all(" " in start and is_row(start) and not is_node(start) for start in starts):
            return space
    mixes_spaces = best == "\t" and any("\t" not in text and is_row(text) for text in data)
    if share(best) > 0.5 and not (mixes_spaces and share(space) > share(best)):
        return best
    fallback = best if share(best) else ","
    if any(" " in text and is_node(text) for text in data):  # a list of ids that have spaces
        return fallback
    is_ragged = len({len(text.split()) for text in data}) > 2 and share(space) < 0.9
    if is_ragged and all(map(is_row, data)):
        raise InputError(
            f"{name} has lines of many lengths, as an adjacency list has. Save it with one edge, "
            "or one node, on each line."
        )
    return space if share(space) > 0.5 else fallback


def _checked(given: str, space: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": space, " ": space}.get(given.lower(), given)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        hint = " Pass ':', and number the columns 1, 3, 5 and so on." if given == "::" else ""
        raise InputError(f"--separator must be one character, tab or space, not {given!r}.{hint}")
    return separator


def has_decimal_commas(data: TextRows) -> bool:
    """Only if some comma cannot be a thousands mark, as the one in 1,234 can."""
    numbers = [cell for row in data for cell in row if is_number(cell)]
    is_clear = any("," in cell and not _THOUSANDS.fullmatch(cell) for cell in numbers)
    is_clear |= any(_BOTH_MARKS.fullmatch(cell) for row in data for cell in row)
    return is_clear and not any("." in cell for cell in numbers)


def pair_doubt(name: str, columns: tuple[str, ...], data: TextRows) -> str | None:
    """A warning if only one column has commas, and its cells could be lists of two numbers.

    If that is as likely as a decimal comma, the table is refused.
    """
    with_commas = [
        (title, [cell for cell in cells if cell])
        for title, cells in zip(columns, zip(*data, strict=False), strict=False)
        if any("," in cell and is_number(cell) for cell in cells)
    ]
    if len(with_commas) != 1:
        return None
    ((title, cells),) = with_commas
    if not all(map(_PAIR.fullmatch, cells)):
        return None
    doubt = (
        f"In {name}, {cells[0]!r} could be a number with a decimal comma (--decimal comma), or a "
        "list of two numbers (--decimal point)."
    )
    if key(title) in _VECTOR_NAMES or _has_uneven_padding(cells):
        raise InputError(f"{doubt} Say which.")
    return f"{doubt} It was read as one number."


def _has_uneven_padding(cells: list[str]) -> bool:
    """No program writes both 3,10 and 3,7 as numbers."""
    fractions = [cell.partition(",")[2] for cell in cells]
    is_padded = any(len(digits) > 1 and digits.endswith("0") for digits in fractions)
    return is_padded and len(set(map(len, fractions))) > 1
