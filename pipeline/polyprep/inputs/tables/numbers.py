"""Cells as numbers, whether they are typed or written out, single or in lists."""

import re
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.labels import TRUTHS
from polyprep.inputs.tables.table import BLANKS, Cells, cast_or_none, is_filled, matches
from polyprep.inputs.tables.vectors import as_lists, dense_length

FloatRows = NDArray[np.floating[Any]]  # (rows, values), in the precision that the table has
# How R, pandas, databases and spreadsheets write a missing number, in lower case.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "none", *map(str.lower, BLANKS[1:]))
_WORDS = {
    **{word: str(int(truth)) for word, truth in TRUTHS.items()},
    **dict.fromkeys(MISSING, "nan"),
}
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_QUANTITY = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]*)?([eE][-+]?[0-9]+)?$"  # short enough to be exact
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_MARKED = re.compile(r"[-+]?(\d+|\d{1,3}(,\d\d)*([.,'\s]\d{3})+)([.,']\d+)?")  # 1,234 or 0,5
_MARKS = (
    "If it has thousands marks or a decimal comma, name the decimal mark with --decimal point or "
    "--decimal comma. If the cell is a list, write it in brackets."
)
_NARROWER = "would be rounded to the type of the first rows. Save all rows with one type."
_NO_MARKS = "Save numbers without thousands marks, and name the decimal mark with --decimal."
# As `_with_points` leaves them. India groups all but the last three digits in twos.
_GROUPED = r"^[-+]?[1-9]\d{0,2}(?:(?:,\d\d)*|(?:[,'’\pZ]\d{3})*)[,'’\pZ]\d{3}"


def are_numbers(text: pa.Array) -> NDArray[np.bool_]:
    """Which cells of text are a number, a boolean, or missing."""
    return np.asarray(pc.match_substring_regex(_respelled(text), _NUMBER).fill_null(True))


def share_of_numbers(cells: Cells) -> float:
    """How many of the filled cells are numbers or booleans, from 0 to 1."""
    values, types = cells.values.drop_null(), pa.types
    if types.is_string(values.type):
        if cells.table.decimal == "comma":
            values = pc.replace_substring(values, ",", ".")
        return float(are_numbers(values).mean()) if len(values) else 1
    kinds = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null
    return float(any(is_kind(values.type) for is_kind in kinds))


def read_numbers(cells: Cells, advice: str, is_list: bool = False) -> FloatRows:
    """(rows, 1), or (rows, length) for a column of lists, with NaN for missing values.

    Lists that are all missing give (rows, 0). `advice` ends the message about other values.
    `is_list` says that the column is already known to hold lists.
    """
    if (values := as_lists(cells, is_list)) is None:
        return _numbers(cells.values, cells, np.arange(len(cells)), advice)[:, None]
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    # R writes a missing vector as NA, which passes for a list of one value.
    if pa.types.is_string(cells.values.type) and 1 in lengths and lengths.max() > 1:
        is_missing = pc.is_in(pc.ascii_lower(cells.values), pa.array(MISSING))
        values = pc.if_else(is_missing, pa.scalar(None, values.type), values)
        lengths = np.where(is_missing, 0, lengths)
    filled = np.flatnonzero(lengths)
    lengths = lengths[filled]
    if (are_uneven := lengths != lengths[:1]).any():
        at = are_uneven.argmax()
        problem = f"this list has {lengths[at]:,} values, and earlier ones have {lengths[0]:,}."
        raise cells.error(filled[at], f"{problem} {advice}")
    length = int(lengths.max(initial=0))
    flat = _numbers(values.flatten(), cells, np.repeat(filled, length), advice)
    matrix = np.full((len(values), length), np.nan, flat.dtype)
    matrix[filled] = flat.reshape(len(filled), length)
    return matrix


def blanked(cells: Cells, placeholders: Sequence[str]) -> Cells:
    """With blanks for the values that the user lists as meaning nothing, such as -999."""
    values = cells.values
    if not placeholders or pa.types.is_nested(values.type):
        return cells
    text = values.cast(pa.string())
    is_blank = np.asarray(pc.is_in(text, pa.array(placeholders)))
    if numbers := [float(value) for value in placeholders if re.match(_QUANTITY, value)]:
        if pa.types.is_float64(values.type):  # Some of them may have been float32.
            numbers += [float(np.float32(number)) for number in numbers if number % 1]
        is_blank = is_blank | _equal_to_any(_with_points(text, cells), numbers)
    if days := "|".join(filter(_DAY.fullmatch, placeholders)):
        is_blank = is_blank | matches(text, f"^({days})[ T]")
    return replace(cells, values=pc.if_else(is_blank, pa.scalar(None, values.type), values))


def _equal_to_any(text: pa.Array, numbers: list[float]) -> NDArray[np.bool_]:
    """-999.00 is -999, but 007 is a code and not 7."""
    is_equal = np.ones(len(text), bool)
    if (parsed := cast_or_none(text, pa.float64())) is not None:  # This leaves few to look at.
        is_equal = np.isin(np.asarray(parsed), numbers)
    rest = text.filter(is_equal)
    quantities = pc.if_else(pc.match_substring_regex(rest, _QUANTITY), rest, None)
    is_equal[np.flatnonzero(is_equal)] = np.isin(np.asarray(quantities.cast(pa.float64())), numbers)
    return is_equal


class NumberColumns:
    """Reads the same columns batch after batch, as one matrix.

    Each column's first values fix its width, and together they fix the matrix's type.
    """

    def __init__(self, advice: str, widths: Sequence[int] = ()) -> None:
        """`widths` gives the number of values in each column's cells, if that is settled."""
        self._advice, self.widths = advice, list(widths)
        self.dtype: np.dtype[Any] | None = None

    def read(self, batch: Sequence[Cells]) -> FloatRows:
        if sum(self.widths) == len(batch) and (plain := _plain_text_matrix(batch)) is not None:
            self.dtype = plain.dtype
            return plain
        parts = [
            read_numbers(cells, self._advice, width > 1)
            for cells, width in zip(batch, self.widths or [1] * len(batch), strict=True)
        ]
        if self.dtype is None:
            firsts = parts if self.widths else _first_values(batch, parts)
            self.widths = self.widths or [part.shape[1] for part in firsts]
            self.dtype = np.result_type(*{part.dtype for part in (*parts, *firsts)})
        matrix, start = np.empty((sum(self.widths), len(batch[0])), self.dtype), 0
        for cells, part, width in zip(batch, parts, self.widths, strict=True):
            if not width:
                raise cells.error(0, "the lists are all empty, so their length is unknown.")
            if part.shape[1] != width and not np.isnan(part).all():
                problem = f"this list has {part.shape[1]:,} values, and earlier ones {width:,}."
                raise cells.error(is_filled(cells.values).argmax(), problem)
            if part.itemsize > matrix.itemsize:
                with np.errstate(over="ignore"):
                    are_rounded = (abs(part.astype(self.dtype) - part) > 0).any(axis=1)
                cells.refuse(are_rounded, _NARROWER)
            matrix[start : start + width] = part.T if part.shape[1] == width else np.nan
            start += width
        return matrix.T


def _first_values(batch: Sequence[Cells], parts: list[FloatRows]) -> list[FloatRows]:
    """For each column, numbers that show its width and type.

    They are the batch's own `parts` or, where those are all blank, the first from further down.
    """
    firsts = parts.copy()
    blank = {batch[at].column: at for at, part in enumerate(parts) if np.isnan(part).all()}
    if not (wanted := list(blank)):
        return firsts
    with closing(batch[0].table.scan(wanted)) as later:
        while blank and (arrays := next(later, None)):
            for column, values in zip(wanted, arrays, strict=True):
                if column in blank and (found := _some_numbers(batch[blank[column]], values)).size:
                    firsts[blank.pop(column)] = found
    return firsts


def _some_numbers(like: Cells, values: pa.Array) -> FloatRows:
    """Nothing if `values` are blank or faulty. A fault is named once the reading gets to it."""
    values = values.drop_null()
    if len(values) and pa.types.is_string(values.type):
        values = values.filter(matches(values, r"\d"))
    elif dense_length(values):
        values = values[:1]
    with suppress(InputError):
        if len(values):
            return read_numbers(replace(like, values=values, rows=np.arange(len(values))), "")
    return np.empty((0, 0))


def _plain_text_matrix(batch: Sequence[Cells]) -> NDArray[np.float64] | None:
    """The usual case, a text file with nothing but numbers and blanks, in one call."""
    if not batch[0].table.is_text or batch[0].table.decimal == "comma":
        return None
    if cast_or_none(pa.concat_arrays([cells.values[:8] for cells in batch]), pa.float64()) is None:
        return None
    numbers = cast_or_none(pa.concat_arrays([cells.values for cells in batch]), pa.float64())
    if numbers is None:
        return None
    flat: NDArray[np.float64] = numbers.to_numpy(zero_copy_only=False, writable=True)
    return flat.reshape(len(batch), -1).T


def _numbers(
    values: pa.Array, cells: Cells, owners: NDArray[np.intp], advice: str
) -> NDArray[np.floating[Any]]:
    """`values` are the cells' own, or the items of their lists. `owners` has each one's row."""
    kind = values.type
    if pa.types.is_string(kind):
        values = _parse(values, cells, owners, advice)
    elif pa.types.is_decimal(kind) or (pa.types.is_integer(kind) and kind.bit_width > 16):
        values = values.cast(pa.float64(), safe=False)
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind):
        values = values.cast(pa.float32())
    elif not pa.types.is_floating(kind):
        title = cells.table.full_title(cells.column)
        raise InputError(f"Column {title} holds values of type {kind}, not numbers. {advice}")
    return np.asarray(values.to_numpy(zero_copy_only=False))


def _respelled(text: pa.Array) -> pa.Array:
    """With booleans, missing values and minus signs as Arrow reads them."""
    text = pc.replace_substring(pc.ascii_lower(pc.utf8_trim_whitespace(text)), "−", "-")
    spelled = pa.array(list(_WORDS.values())).take(pc.index_in(text, pa.array(list(_WORDS))))
    return pc.coalesce(spelled, text)


def _with_points(text: pa.Array, cells: Cells) -> pa.Array:
    if cells.table.decimal != "comma":
        return text
    # A point may now be a thousands mark, so it must not pass for a decimal one.
    return pc.replace_substring(pc.replace_substring(text, ".", "'"), ",", ".")


def _ungrouped(text: pa.Array, cells: Cells) -> pa.Array:
    """Without thousands marks, if the user or the column shows that they are such."""
    is_grouped = matches(text, rf"{_GROUPED}(?:\.\d+)?$")
    if not (is_grouped.any() and (cells.table.decimal == "point" or _shows_thousands(text, cells))):
        return text
    return pc.if_else(is_grouped, pc.replace_substring_regex(text, r"[,'’\pZ]", ""), text)


def _shows_thousands(text: pa.Array, cells: Cells) -> bool:
    """Whether there is a cell such as 1,234.5 in `text`, or anywhere else in its column."""
    known = cells.table.thousands_columns
    if cells.column not in known:
        with closing(cells.table.scan([cells.column])) as column:
            texts = (values for (values,) in column if pa.types.is_string(values.type))
            every = chain([text], (_respelled(_with_points(each, cells)) for each in texts))
            if any(matches(each, rf"{_GROUPED}\.\d+$").any() for each in every):
                known.add(cells.column)
    return cells.column in known


def _parse(text: pa.Array, cells: Cells, owners: NDArray[np.intp], advice: str) -> pa.Array:
    text = _with_points(text, cells)
    if (numbers := cast_or_none(text, pa.float64())) is not None:
        return numbers
    encoded = text.dictionary_encode()  # Booleans and words for missing are few.
    distinct = _ungrouped(_respelled(encoded.dictionary), cells)
    if (wrong := pc.index(pc.match_substring_regex(distinct, _NUMBER), False).as_py()) >= 0:
        at = int(owners[pc.index(encoded.indices, wrong).as_py()])
        marks = _NO_MARKS if cells.table.decimal != "auto" else _MARKS
        advice = marks if _MARKED.fullmatch(distinct[wrong].as_py()) else advice
        raise cells.error(at, f"{cells.shown(at)} is not a number. {advice}")
    return distinct.cast(pa.float64()).take(encoded.indices)
