"""The columns of an exported table: the values' names, and the labels and splits beside them."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.apply.exporting.parts import ExportPart
from polyprep.core.arrays import Positions
from polyprep.core.errors import InputError
from polyprep.inputs.labels import ROLES, UNUSED
from polyprep.models.learning.examples import stored_labels
from polyprep.models.learning.splits import choose_split
from polyprep.settings.fitting import ProtocolSettings
from polyprep.store.folder import StoreFolder

_REFUSED = re.compile(r'[",:\[\]{}<\r\n]')  # in a column's name, by LightGBM or XGBoost


def distinct_names(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """`names`, with underscores added until none is like another, or like one that is `taken`."""
    used, found = set(map(_plain, taken)), []
    for name in names:
        while _plain(name) in used:
            name += "_"
        used.add(_plain(name))
        found.append(name)
    return found


def _plain(name: str) -> str:
    """Other tools ignore letter case, and turn a space into _."""
    return name.casefold().replace(" ", "_")


def flat_names(parts: list[ExportPart]) -> list[str]:
    """A name for each value."""
    names = (name + ending for part in parts for ending in part.endings for name in part.channels)
    return [_REFUSED.sub("_", name) for name in names]


def label_columns(store: StoreFolder, rows: Positions) -> dict[str, pa.Array]:
    """The labels as the user wrote them, null where there is none."""
    info, labels, columns = store.label_info, store.labels_of(rows), {}
    assert info is not None
    assert labels is not None
    for name, values in zip(info.columns, labels.T, strict=True):
        missing = np.isnan(values)
        if info.classes:
            codes = pa.array(np.nan_to_num(values).astype(np.int64), mask=missing)
            columns[name] = pa.array(info.classes).take(codes)
        else:
            columns[name] = pa.array(values, mask=missing)
    return columns


def choose_splits(
    store: StoreFolder, parts: list[ExportPart], with_labels: bool
) -> Callable[[Positions], dict[str, NDArray[np.int8]]]:
    """What gives some rows' roles in each split that goes with an export, by column name.

    Values that were made from training labels always come with the one split that they suit, since
    a test on any other would leak.
    """
    stored, uses_labels = store.contents.splits, any(part.uses_labels for part in parts)
    if (of_run := parts[0].split) is not None:
        return lambda rows: {"split": of_run(rows)}
    if stored and (uses_labels or with_labels):
        names = ["split"] if stored == 1 else [f"split_{n}" for n in range(stored)]
        names = names[:1] if uses_labels else names
        return lambda rows: dict(zip(names, np.asarray(store.splits_of(rows)).T, strict=False))
    # Dated rows need one as much, since a split at random would test on the past.
    if uses_labels or (with_labels and store.contents.has_dated_rows):
        drawn = _default_split(store)
        return lambda rows: {"split": drawn[rows]}
    return lambda rows: {}


def _default_split(store: StoreFolder) -> NDArray[np.int8]:
    """The one that `train` makes for a store that was given none, as its label views assume."""
    rows, labels, info = stored_labels(store)
    times = None if store.row_times is None else store.row_times[rows]
    roles = np.full(store.rows, UNUSED, np.int8)
    with suppress(InputError):  # too few rows or dates for one
        split = choose_split(ProtocolSettings(), 0, labels, info, None, times)
        for role, part in zip(ROLES.values(), split, strict=True):
            roles[rows[part]] = role
    return roles
