"""The columns of an exported table: the values' names, and the labels and splits beside them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from polyprep.apply.exporting.blocks import ExportPart
from polyprep.apply.prediction.predictions import split_column
from polyprep.models.learning.splits import Rows
from polyprep.store.reader import Store


def value_columns(
    blocks: list[ExportPart], flat: bool, taken: Iterable[str]
) -> list[tuple[str, int | None]]:
    """Each column's name, and its length if it is a list. No two names are alike, or `taken`."""
    used = {name.casefold() for name in taken}
    if not flat:
        return [(_unused(name, used), len(b.channels)) for b in blocks for name in b.lists]
    names = (name + ending for b in blocks for ending in b.endings for name in b.channels)
    return [(_unused(name, used), None) for name in names]


def label_columns(store: Store, rows: Rows) -> dict[str, Any]:
    """The labels as the user wrote them, null where there is none, and then the splits."""
    info, labels, roles = store.label_info, store.labels_of(rows), store.splits_of(rows)
    assert info is not None
    assert labels is not None
    columns, used = {}, {"id"}
    for name, values in zip(info.columns, labels.T, strict=True):
        missing = np.isnan(values)
        if info.classes:
            codes = pa.array(np.nan_to_num(values).astype(np.int64), mask=missing)
            columns[_unused(name, used)] = pa.array(info.classes).take(codes)
        else:
            columns[_unused(name, used)] = pa.array(values, mask=missing)
    for number, each in enumerate(() if roles is None else roles.T):
        name = "split" if store.contents.splits == 1 else f"split_{number}"
        columns[_unused(name, used)] = split_column(each)
    return columns


def _unused(name: str, used: set[str]) -> str:
    """`name`, with underscores added until it is new to `used`, which gains it."""
    while name.casefold() in used:
        name += "_"
    used.add(name.casefold())
    return name
