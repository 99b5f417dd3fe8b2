"""The columns of an exported table: the values' names, and the labels and splits beside them."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.apply.exporting.parts import ExportPart
from polyprep.core.errors import InputError
from polyprep.inputs.labels import ROLES, UNUSED
from polyprep.models.learning.examples import stored_labels
from polyprep.models.learning.splits import Positions, choose_split
from polyprep.settings.fitting import ProtocolSettings
from polyprep.store.reader import Store

_REFUSED = re.compile(r'[",:\[\]{}<\r\n]')  # in a column's name, by LightGBM or XGBoost


class ColumnNames:
    """Hands out names, so that no two are alike in any letter case or with _ for a space."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._used = set(map(self._plain, taken))

    def new(self, name: str) -> str:
        while self._plain(name) in self._used:
            name += "_"
        self._used.add(self._plain(name))
        return name

    @staticmethod
    def _plain(name: str) -> str:
        return name.casefold().replace(" ", "_")


def value_columns(
    parts: list[ExportPart], flat: bool, taken: Iterable[str]
) -> list[tuple[str, int | None]]:
    """Each column's name, which is not `taken`, and its length if it is a list."""
    names = ColumnNames(taken)
    if not flat:
        return [(names.new(name), len(part.channels)) for part in parts for name in part.lists]
    cells = (name + ending for part in parts for ending in part.endings for name in part.channels)
    return [(names.new(_REFUSED.sub("_", name)), None) for name in cells]


def label_columns(store: Store, rows: Positions) -> dict[str, pa.Array]:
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


class Splits:
    """The splits that go with an export, by column name.

    Values that were made from training labels always come with the one split that they suit, since
    a test on any other would leak.
    """

    def __init__(self, store: Store, parts: list[ExportPart], with_labels: bool) -> None:
        self._store, self._of_run = store, parts[0].split
        stored = store.contents.splits
        self._names = ["split"] if stored < 2 else [f"split_{n}" for n in range(stored)]
        has_label_views = any(part.uses_labels for part in parts)
        if has_label_views or not with_labels:
            self._names = self._names[: int(has_label_views)]
        # Dated rows need one as much, since a split at random would test on the past.
        needs_one = has_label_views or (with_labels and store.contents.has_dated_rows)
        self._drawn = _default_split(store) if needs_one and not stored else None

    def at(self, rows: Positions) -> dict[str, NDArray[np.int8]]:
        if self._of_run is not None:
            return {"split": self._of_run(rows)}
        if self._drawn is not None:
            return {"split": self._drawn[rows]}
        roles = self._store.splits_of(rows) if self._names else None
        return {} if roles is None else dict(zip(self._names, roles.T, strict=False))


def _default_split(store: Store) -> NDArray[np.int8]:
    """The one that `train` makes for a store that was given none, as its label views assume."""
    rows, labels, info = stored_labels(store)
    times = None if store.row_times is None else store.row_times[rows]
    roles = np.full(store.rows, UNUSED, np.int8)
    with suppress(InputError):  # too few rows or dates for one
        split = choose_split(ProtocolSettings(), 0, labels, info, None, times)
        for role, part in zip(ROLES.values(), split, strict=True):
            roles[rows[part]] = role
    return roles
