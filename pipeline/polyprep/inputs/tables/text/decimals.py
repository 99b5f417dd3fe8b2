"""Whether the commas in a text table's numbers are decimal marks."""

import re

from polyprep.core.errors import InputError
from polyprep.inputs.tables.columns import key
from polyprep.inputs.tables.text.lines import TextRows, is_number

_VECTOR_NAMES = ("feat", "feats", "feature", "features", "emb", "embedding", "vector", "vec")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # 1,234
_BOTH_MARKS = re.compile(r"[-+]?[1-9]\d{0,2}([.\s]\d{3})+,\d+")  # 1.234,5
_PAIR = re.compile(r"-?\d+,(0|[1-9]\d{0,2})")  # 3,7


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
