"""Whether the commas in a text table's numbers are decimal marks."""

import re
from typing import NamedTuple

from polyprep.core.errors import InputError
from polyprep.inputs.description import TextFormat
from polyprep.inputs.tables.columns import key
from polyprep.inputs.tables.text.lines import is_number

_VECTOR_NAMES = ("feat", "feats", "feature", "features", "emb", "embedding", "vector", "vec")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_BOTH_MARKS = re.compile(r"[-+]?[1-9]\d{0,2}([.\s]\d{3})+,\d+")
_PAIR = re.compile(r"-?\d+,(0|[1-9]\d{0,2})")


class DecimalMark(NamedTuple):
    mark: str  # as Table.decimal
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def find_decimal_mark(
    name: str,
    names: tuple[str, ...],
    data: list[list[str]],
    separator: str,
    text_format: TextFormat,
) -> DecimalMark:
    """A comma counts as one only if it cannot be a thousands mark, as the one in 1,234 can."""
    if text_format.decimal != "auto" or separator == ",":
        return DecimalMark(text_format.decimal)
    numbers = [cell for row in data for cell in row if is_number(cell)]
    is_clear = any("," in cell and not _THOUSANDS.fullmatch(cell) for cell in numbers)
    is_clear |= any(_BOTH_MARKS.fullmatch(cell) for row in data for cell in row)
    if not is_clear or any("." in cell for cell in numbers):
        return DecimalMark("auto")
    marked = [
        (title, [cell for cell in cells if cell])
        for title, cells in zip(names, zip(*data, strict=False), strict=False)
        if any("," in cell and is_number(cell) for cell in cells)
    ]
    note = (f"{name}: read commas as decimal marks.",)
    # Beside semicolons, which are used because of decimal commas, there is no doubt.
    if separator == ";" or len(marked) != 1 or not all(map(_PAIR.fullmatch, marked[0][1])):
        return DecimalMark("comma", note)
    title, cells = marked[0]
    comma, point = (f"--decimal {mark}" for mark in ("comma", "point"))
    doubt = (
        f"In {name}, {cells[0]!r} could be a number with a decimal comma ({comma}), or a list of "
        f"two numbers ({point})."
    )
    if key(title) in _VECTOR_NAMES or _has_uneven_padding(cells):
        raise InputError(f"{doubt} Say which.")
    return DecimalMark("comma", warnings=(f"{doubt} It was read as one number.",))


def _has_uneven_padding(cells: list[str]) -> bool:
    """No program writes both 3,10 and 3,7 as numbers."""
    fractions = [cell.partition(",")[2] for cell in cells]
    is_padded = any(len(digits) > 1 and digits.endswith("0") for digits in fractions)
    return is_padded and len(set(map(len, fractions))) > 1
