"""How labels become a few numbers that can be summed, and how such sums become a view's channels.

A label's *code* is its own channels where those are few. Many classes share fewer numbers: each
has a row of random signs, and the classes that weigh most in a sum are picked out of it again.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Positions, Singles
from polyprep.inputs.labels import LabelInfo
from polyprep.views.kernels import label_code
from polyprep.views.labels.folds import Folds
from polyprep.views.signals.sketch import signs

_PICKS = 8  # how many classes are picked out of a sum of signs


def plain_length(info: LabelInfo, channels: int) -> int:
    """The length of a code that loses nothing. Yes/no columns need a number for their count."""
    return channels + (info.task == "multilabel")


class LabelCode:
    """The codes of the training labels in `folds`, each of this `length`."""

    def __init__(self, folds: Folds, length: int) -> None:
        self._folds, self.length, channels = folds, length, len(folds.names)
        self._has_classes = bool(folds.training.info.classes)
        self._is_signs = length < channels

    def of(self, places: slice, parts: Positions) -> Singles:
        """Some `parts` of the codes of the training labels at `places`."""
        rows, table = self._table
        return np.asarray(table[np.ix_(rows[places], parts)])

    def decoded(self, sums: Singles, hidden: NDArray[np.int8]) -> Singles:
        """Sums of codes as weighted means of the labels, or the training means where they are 0.

        `hidden` is the fold that each sum leaves out.
        """
        folds = self._folds
        out = folds.overall.astype(np.float32)[hidden]
        if folds.has_targets:
            totals, known = sums[:, ::2], sums[:, 1::2]
            np.divide(totals, known, out=out[:, ::2], where=known > 0)
            out[:, 1::2] = known * folds.gains(hidden)[:, None]
        elif self._is_signs:
            for fold in np.unique(hidden):
                rows = np.flatnonzero((hidden == fold) & (sums[:, 0] > 0))
                out[rows] = self._picked(sums[rows] / sums[rows, :1], folds.overall[fold])
        else:
            known = sums.sum(axis=1, keepdims=True) if self._has_classes else sums[:, -1:]
            np.divide(sums[:, : len(folds.names)], known, out=out, where=known > 0)
        return out

    def _picked(self, means: Singles, overall: Floats) -> Singles:
        """Far labels blur into the classes' `overall` shares, so only what stands out is picked."""
        codes = self._table[1][:-1].astype(np.float64)
        blur = (overall[:, None] * codes).sum(axis=0)
        blur /= max(np.sqrt((blur**2).sum()), 1e-30)
        apart = codes - (codes * blur).sum(axis=1, keepdims=True) * blur
        lengths = np.sqrt((apart**2).sum(axis=1))
        inverses = np.divide(1, lengths, out=np.zeros(len(codes)), where=lengths > 1e-6)
        inverses[overall == 0] = 0
        directions = np.ascontiguousarray((apart * inverses[:, None]).T, np.float32)
        shares = label_code.pursue(np.ascontiguousarray(means), directions, _PICKS)
        shares *= inverses.astype(np.float32)
        shares += np.maximum(1 - shares.sum(axis=1, keepdims=True), 0) * overall.astype(np.float32)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    @cached_property
    def _table(self) -> tuple[Positions, Singles]:
        """Each training label's row in a table of codes, and that table."""
        training, channels = self._folds.training, len(self._folds.names)
        places, found, values = training.cells(self._folds.names)
        if not self._has_classes:
            table = np.zeros((len(training.rows), self.length), np.float32)
            table[places, found], table[:, channels:] = values, 1
            return np.arange(len(table)), table
        rows = np.full(len(training.rows), -1)  # for a class that the view has no channel for
        rows[places] = found
        if not self._is_signs:
            return rows, np.eye(channels + 1, channels, dtype=np.float32)
        table = signs(np.arange(channels + 1, dtype=np.uint64), slice(0, self.length))
        table[:, 0], table[-1] = 1, 0  # the first number counts the labels
        return rows, table
