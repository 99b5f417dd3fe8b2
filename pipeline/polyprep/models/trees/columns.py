"""The columns that trees read: each is one term of one channel of a view."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Positions, Singles
from polyprep.inputs.labels import LabelInfo
from polyprep.models.learning.inputs import NARROW_CHANNELS, Input
from polyprep.models.learning.metrics import Labels, ideal_scores
from polyprep.nn.bases import find_basis
from polyprep.runs.records import TrainedView

_POWERS = 3  # x, Px and P²x
_PIECE_VALUES = 2**21
_NOISY_BITS = 10  # of float32's 23
_CANCELLED = 1e-6  # a mean of signs that is smaller than this is what rounding left of 0


@dataclass(frozen=True)
class ViewColumns:
    """Those that are `chosen` of one view's terms × channels, counted term by term.

    The first terms of an OptBasis view become plain powers of P, which is what a hop means to a
    reader of an explanation. Higher powers are nearly alike, so the rest stay orthogonal.
    """

    view: TrainedView
    chosen: Positions

    def of(self, values: NDArray[Any]) -> Singles:
        """(rows, chosen) from a view's (rows, terms, channels)."""
        term, channel = np.divmod(self.chosen, self.view.channels)
        columns = values[:, term, channel].astype(np.float32, copy=False)
        if (powers := self._powers) is not None:
            count = np.searchsorted(term, len(powers))
            term, channel = term[:count], channel[:count]
            parts = (values[:, j, channel] * powers[term, j, channel] for j in range(len(powers)))
            columns[:, :count] = sum(parts)
        own = np.searchsorted(self.chosen, self.view.channels) if self.view.polynomials else 0
        _drop_noise(columns[:, own:])
        if self.view.is_sketch:
            columns[abs(columns) < _CANCELLED] = 0
        return columns

    @cached_property
    def _powers(self) -> Singles | None:
        if (stored := self.view.polynomials) is None or not find_basis(stored.basis).adaptive:
            return None
        first = stored.up_to(min(self.view.terms, _POWERS) - 1)
        # In the units of stored vector 0, so that columns of any magnitude suit float32.
        size = np.where(first.sizes[0] > 0, first.sizes[0], 1)
        return np.asarray(first.coordinates("monomial") / size, np.float32)


def _drop_noise(sums: Singles) -> None:
    """Round off the last bits, which depend on the order in which neighbours were added.

    A tree would otherwise put a threshold between two roundings of the same number, and the same
    graph with its rows in another order would get other scores.
    """
    bits = sums.view(np.uint32)
    bits += 1 << _NOISY_BITS - 1
    bits &= 2**32 - (1 << _NOISY_BITS)


def choose_columns(
    views: list[TrainedView],
    inputs: Mapping[str, Input],
    rows: Positions,
    targets: Callable[[slice], Singles],
    most: int,
    span_bytes: int,
) -> list[ViewColumns]:
    """The `most` columns that are most correlated with the targets of the training `rows`.

    Narrow views have the first claim on half the places: a degree or an amount may matter only
    together with another column, which no correlation shows.
    """
    every = [ViewColumns(view, np.arange(view.terms * view.channels)) for view in views]
    counts = [len(each.chosen) for each in every]
    if sum(counts) <= most:
        return every
    merits = [_merits(each, inputs[each.view.name], rows, targets, span_bytes) for each in every]
    is_wide = np.repeat([view.channels > NARROW_CHANNELS for view in views], counts)
    ranked = np.lexsort([-np.concatenate(merits), is_wide])
    is_chosen = np.zeros(sum(counts), bool)
    is_chosen[ranked[: most // 2]] = True
    ranked = np.lexsort([-np.concatenate(merits), is_chosen])
    is_chosen[ranked[: most - most // 2]] = True
    parts = zip(views, np.split(is_chosen, np.cumsum(counts)[:-1]), strict=True)
    return [ViewColumns(view, np.flatnonzero(part)) for view, part in parts if part.any()]


def standardized_targets(labels: Labels, info: LabelInfo) -> Callable[[slice], Singles]:
    """Gives some of the labels as columns with a mean of 0 and a spread of 1.

    All of them at once, with a column for each class, could be larger than the trees' table.
    """
    if info.classes:
        mean = np.bincount(labels[:, 0].astype(int), minlength=len(info.classes)) / len(labels)
        spread = np.sqrt(mean * (1 - mean))
    else:
        known = np.ma.masked_invalid(labels.astype(float))
        mean, spread = known.mean(0).filled(0), known.std(0).filled(0)
    spread = np.where(spread > 0, spread, 1)

    def targets(rows: slice) -> Singles:
        values = (ideal_scores(labels[rows], info) - mean) / spread
        return np.asarray(np.nan_to_num(values), np.float32)

    return targets


def _merits(
    columns: ViewColumns,
    source: Input,
    rows: Positions,
    targets: Callable[[slice], Singles],
    span_bytes: int,
) -> NDArray[np.float64]:
    """Each column's squared correlations with the targets, summed."""
    count = len(columns.chosen)
    sums, squares, products = np.zeros(count), np.zeros(count), np.zeros((1, count))
    origin = None  # subtracted, or a column's mean could drown its spread
    for span, values in pieces(columns, source, rows, span_bytes):
        origin = values[0].astype(float) if origin is None else origin
        centred = values - origin
        sums += centred.sum(0)
        squares += np.einsum("nc,nc->c", centred, centred)
        products = products + targets(span).T @ centred
    variation = squares - sums**2 / len(rows)
    merits = np.divide((products**2).sum(0), variation, out=np.zeros(count), where=variation > 0)
    return np.asarray(merits)


def pieces(
    columns: ViewColumns, source: Input, rows: Positions, span_bytes: int
) -> Iterator[tuple[slice, Singles]]:
    """The columns of ascending `rows`, in pieces that do not depend on `span_bytes`."""
    step = max(1, _PIECE_VALUES // (columns.view.terms * columns.view.channels))
    whole_steps = max(1, span_bytes // (step * source.row_bytes)) * step * source.row_bytes
    for span, values in source.read_spans(rows, whole_steps):
        for start in range(0, len(values), step):
            piece = columns.of(values[start : start + step])
            yield slice(span.start + start, span.start + start + len(piece)), piece
