"""Cells that hold several ids, such as `drama|war` or `['drama', 'war']`."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

BRACKETS = "[]"  # as a mark: the cells are lists as Python, JSON or PostgreSQL write them
_SAMPLE_CELLS = 5000
_COMMON = 0.2
_LIST_TYPES = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list


def list_mark(values: pa.Array, expects_lists: bool) -> str:
    """What separates the ids in these cells of text, or "" if each cell is one id.

    `auth0|17` and `Smith, John` are single ids. A list is told by items that come first in one
    cell and later in another, and by its length.
    """
    if not pa.types.is_string(values.type):
        return ""
    cells = values.drop_null()[:_SAMPLE_CELLS].to_pylist()
    if cells and all(cell[:1] + cell[-1:] in ("[]", "{}") for cell in cells):
        are_guids = all(cell[0] == "{" and "," not in cell for cell in cells)
        return "" if are_guids else BRACKETS
    for mark in "|;,":
        lists = [[item.strip() for item in cell.split(mark)] for cell in dict.fromkeys(cells)]
        if not (several := [items for items in lists if len(items) > 1]):
            continue
        later = Counter(item for items in several for item in items[1:])
        moved = sum(items[0] in later for items in several) / len(several)
        lengths = {len(items) for items in lists}
        if expects_lists and mark == "|" and (moved or lengths != {2}):
            return mark
        is_long = max(lengths) > 2 or (mark != "," and len(lengths) > 1)
        if moved >= _COMMON and is_long and (len(lengths) > 1 or mark != "," or expects_lists):
            return mark
    return ""


def split_lists(values: pa.Array, mark: str) -> tuple[NDArray[np.intp], pa.Array]:
    """Each item's row, and the items. Cells that are no lists stay as they are."""
    if mark and pa.types.is_string(values.type):
        if mark == BRACKETS:
            values = pc.utf8_trim(values, "[]{}")
            values = pc.replace_substring_regex(values, r"""(['"])\s+(['"])""", r"\1,\2")
        values = pc.split_pattern(values, "," if mark == BRACKETS else mark)
    if not any(is_kind(values.type) for is_kind in _LIST_TYPES):
        return np.arange(len(values)), values
    items = pc.list_flatten(values)
    if pa.types.is_string(items.type) or pa.types.is_large_string(items.type):
        items = pc.utf8_trim_whitespace(items.cast(pa.string()))
        items = pc.utf8_trim(items, "'\"") if mark == BRACKETS else items
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    return np.repeat(np.arange(len(values)), lengths), items
