"""What the checks of views' mathematics share: their report, their sample and their tolerance."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Positions
from polyprep.store.contents import NODES
from polyprep.store.views import View


class Finding(NamedTuple):
    check: str
    detail: str  # what it covered, or why it could not run
    wrong: list[tuple[str, int]] | None  # each wrong unit's stage and group; None if it did not run


def without_graph(check: str) -> Finding:
    return Finding(check, "it needs the graph, which was cleaned", None)


def sampled_rows(view: View, most: int) -> tuple[Positions, Positions]:
    """Some of a view's rows, always the same ones, and their nodes."""
    rows = np.random.default_rng(0).choice(view.rows, min(view.rows, most), replace=False)
    return rows, view.store.array(NODES, "index").read(rows)


def tolerance_of(view: View) -> float:
    if view.contents.precision == "half":
        return 4e-3
    return 2e-3 if view.dtype == "float16" else 1e-4


def wrong_units(view: View, wrong_channels: NDArray[Any]) -> list[tuple[str, int]]:
    groups = np.unique(np.flatnonzero(wrong_channels) // view.vectors.chunks[2])
    return [(view.stage, int(group)) for group in groups]
