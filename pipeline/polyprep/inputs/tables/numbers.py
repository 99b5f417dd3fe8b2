"""Cells as numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.labels import TRUTHS
from polyprep.inputs.tables.table import BLANKS, Cells, cast_or_none, is_filled
from polyprep.inputs.tables.vectors import as_lists

# How R, pandas, databases and spreadsheets write a missing number, in lower case.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "none", *map(str.lower, BLANKS[1:]))
_WORDS = {
    **{word: str(int(truth)) for word, truth in TRUTHS.items()},
    **dict.fromkeys(MISSING, "nan"),
}
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_QUANTITY = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]*)?([eE][-+]?[0-9]+)?$"  # short enough to be exact
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_MARKED = re.compile(r"[-+]?(\d+|\d{1,3}(,\d\d)*([.,'\s]\d{3})+)([.,']\d+)?")
_MARKS = (
    "If it has thousands marks or a decimal comma, name the decimal mark with --decimal point or "
    "--decimal comma. If the cell is a list, write it in brackets."
)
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


def read_numbers(cells: Cells, way_out: str, is_list: bool = False) -> NDArray[np.floating[Any]]:
    """(rows, 1), or (rows, length) for a column of lists, with NaN for missing values.

    Lists that are all missing give (rows, 0). `way_out` ends the message about other values.
    `is_list` says that the column is already known to hold lists.
    """
    if (values := as_lists(cells, is_list)) is None:
        return _numbers(cells.values, cells, np.arange(len(cells)), way_out)[:, None]
    filled = np.flatnonzero(is_filled(values))
    lengths = pc.list_value_length(values).drop_null().to_numpy()
    for at in np.flatnonzero(lengths != lengths[:1])[:1]:
        problem = f"this list has {lengths[at]:,} values, and earlier ones have {lengths[0]:,}."
        raise cells.error(filled[at], f"{problem} {way_out}")
    length = int(lengths.max(initial=0))
    flat = _numbers(values.flatten(), cells, np.repeat(filled, length), way_out)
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
        is_blank = is_blank | _equal_to_any(_with_points(text, cells), numbers)
    if days := "|".join(filter(_DAY.fullmatch, placeholders)):
        is_day = pc.match_substring_regex(text, f"^({days})[ T]")
        is_blank = is_blank | np.asarray(is_day.fill_null(False))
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
    """Reads the same columns batch after batch, as one matrix."""

    def __init__(self, way_out: str, widths: Sequence[int] = ()) -> None:
        """`widths` gives the number of values in each column's cells, if that is settled."""
        self._way_out = way_out
        self.widths = list(widths)
        self.dtype: np.dtype[Any] = np.dtype(np.float64)
        self._numbered: list[str] = []

    @property
    def names(self) -> tuple[str, ...]:
        """One for each column of the matrix: a list column `e` gives `e_0`, `e_1`, ..."""
        return tuple(self._numbered)

    def read(self, batch: Sequence[Cells]) -> NDArray[np.floating[Any]]:
        are_single = len(batch) == len(self._numbered)
        if are_single and (plain := _plain_text_matrix(batch)) is not None:
            return plain.astype(self.dtype, copy=False)
        parts = [
            read_numbers(cells, self._way_out, width > 1)
            for cells, width in zip(batch, self.widths or [1] * len(batch), strict=True)
        ]
        if not self._numbered:
            self._take_shape(batch, parts)
        matrix = np.empty((sum(self.widths), len(batch[0])), self.dtype)
        start = 0
        for cells, part, width in zip(batch, parts, self.widths, strict=True):
            if part.shape[1] != width and not np.isnan(part).all():
                problem = f"this list has {part.shape[1]:,} values, and earlier ones {width:,}."
                raise cells.error(int(is_filled(cells.values).argmax()), problem)
            matrix[start : start + width] = part.T if part.shape[1] == width else np.nan
            start += width
        return matrix.T

    def owner(self, batch: Sequence[Cells], column: int) -> Cells:
        """The cells that a column of the matrix came from."""
        return batch[int(np.searchsorted(np.cumsum(self.widths), column, side="right"))]

    def _take_shape(self, batch: Sequence[Cells], parts: Sequence[NDArray[Any]]) -> None:
        self.widths = self.widths or [part.shape[1] for part in parts]
        self.dtype = np.result_type(*{part.dtype for part in parts})
        for cells, width in zip(batch, self.widths, strict=True):
            if not width:
                raise cells.error(0, "the first lists are all empty, so their length is unknown.")
            name = cells.table.label(cells.column)
            self._numbered += [name] if width == 1 else [f"{name}_{at}" for at in range(width)]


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
    values: pa.Array, cells: Cells, owners: NDArray[np.intp], way_out: str
) -> NDArray[np.floating[Any]]:
    kind = values.type
    if pa.types.is_string(kind):
        values = _parse(values, cells, owners, way_out)
    elif pa.types.is_decimal(kind) or (pa.types.is_integer(kind) and kind.bit_width > 16):
        values = values.cast(pa.float64(), safe=False)
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind):
        values = values.cast(pa.float32())
    elif not pa.types.is_floating(kind):
        column = f"Column {cells.table.title(cells.column)} of {cells.table.name}"
        raise InputError(f"{column} holds values of type {kind}, not numbers. {way_out}")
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


def _ungrouped(text: pa.Array, decimal: str) -> pa.Array:
    """Without thousands marks, if a cell such as 1,234.5 or the user shows that they are such."""
    is_grouped = pc.match_substring_regex(text, rf"{_GROUPED}(?:\.\d+)?$")
    if decimal != "point" and not pc.match_substring_regex(text, rf"{_GROUPED}\.\d+$").true_count:
        return text
    return pc.if_else(is_grouped, pc.replace_substring_regex(text, r"[,'’\pZ]", ""), text)


def _parse(text: pa.Array, cells: Cells, owners: NDArray[np.intp], way_out: str) -> pa.Array:
    text = _with_points(text, cells)
    if (numbers := cast_or_none(text, pa.float64())) is not None:
        return numbers
    encoded = text.dictionary_encode()  # Booleans and words for missing are few.
    distinct = _ungrouped(_respelled(encoded.dictionary), cells.table.decimal)
    if (wrong := pc.index(pc.match_substring_regex(distinct, _NUMBER), False).as_py()) >= 0:
        at = int(owners[pc.index(encoded.indices, wrong).as_py()])
        marks = _NO_MARKS if cells.table.decimal != "auto" else _MARKS
        advice = marks if _MARKED.fullmatch(distinct[wrong].as_py()) else way_out
        raise cells.error(at, f"{cells.shown(at)} is not a number. {advice}")
    return distinct.cast(pa.float64()).take(encoded.indices)
