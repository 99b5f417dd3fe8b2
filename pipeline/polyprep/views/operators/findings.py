"""What a check of a view's mathematics reports."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.store.folder import StoreFolder
from polyprep.store.views import View

Positions = NDArray[np.int64]


class Finding(NamedTuple):
    check: str
    detail: str  # what it covered, or why it could not run
    wrong: list[tuple[str, int]] | None  # each wrong unit's stage and group; None if it did not run


def tolerance_of(store: StoreFolder, view: View) -> float:
    if store.contents.precision == "half":
        return 4e-3
    return 2e-3 if view.dtype == "float16" else 1e-4


def wrong_units(view: View, wrong_channels: NDArray[Any]) -> list[tuple[str, int]]:
    groups = np.unique(np.flatnonzero(wrong_channels) // view.vectors.chunks[2])
    return [(view.stage, int(group)) for group in groups]
