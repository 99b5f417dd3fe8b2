"""Bringing columns to like sizes, so that one learning rate suits them all.

Dense columns are standardised. Sparse and 0/1 columns are not, since that would blow up the rare
words of a bag of words: they share one factor, which makes their usual nonzero entry 1.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Positions
from polyprep.core.sizes import MIB
from polyprep.models.learning.inputs import Input

_SAMPLE_BYTES = 64 * MIB
_SAMPLE_PLACES = 4
_UNLIKE = 10  # a sparse column this many times larger or smaller than the rest has its own factor
_LEAST_SPREAD = 1e-3  # of a column's size: below this, float16 holds only rounding
_NEGLIGIBLE = 1e-4  # of one event, or of a raw column's 99th percentile if that is less
_LEAST_RAW_SPREAD = 0.1  # so that a rare event is not blown up
RAW_SIGNALS = "history", "row"  # in the data's own units, with heavy tails
ROW_LENGTH = 4  # that each of several views is brought to


class Scaling(NamedTuple):
    size: Floats  # (channels,) what a column's terms are divided by
    spread: Floats  # (channels,) the same for the centred column itself
    means: Floats  # (hops, channels) of the stored vectors; 0 in columns that are not centred
    length: float  # the root mean square of a row's length, in the first term once it is scaled
    usual: Floats | None = None  # (channels,) for raw signals: the rest is of asinh(value / usual)


def measure_scalings(inputs: list[Input], rows: Positions) -> list[Scaling]:
    """Several views get rows of one typical length, so that a wide one does not drown the rest."""
    scalings = [_measure(source, rows) for source in inputs]
    return scalings if len(inputs) == 1 else list(map(_levelled, scalings))


def _levelled(scaling: Scaling) -> Scaling:
    factor = scaling.length / min(ROW_LENGTH, len(scaling.size) ** 0.5) or 1
    size, spread, length = scaling.size * factor, scaling.spread * factor, scaling.length / factor
    return scaling._replace(size=size, spread=spread, length=length)


def _measure(source: Input, rows: Positions) -> Scaling:
    """From a sample of `rows` that depends on nothing but their number, and from a spectral view's
    exact norms."""
    count = max(1, _SAMPLE_BYTES // (_SAMPLE_PLACES * 4 * source.terms * source.view.channels))
    means, first = np.zeros(source.row_shape), []
    for place in np.array_split(rows, min(_SAMPLE_PLACES, len(rows))):
        vectors = source.read(place[:count])
        means += vectors.sum(0, dtype=float)
        first.append(vectors[:, 0].copy())
    sample = np.concatenate(first)
    if source.view.signal_kind in RAW_SIGNALS:
        return _heavy_tailed(sample)
    squares = np.einsum("nc,nc->c", sample, sample, dtype=float) / len(sample)
    deviation = sample.std(0, dtype=float)
    # `unit` turns what was read into true values.
    if polynomials := source.view.polynomials:
        unit = root_mean_square = polynomials.sizes[0]
    else:
        unit, root_mean_square = np.ones(len(squares)), np.sqrt(squares)
    density = np.maximum(np.count_nonzero(sample, axis=0), 1) / len(sample)
    two_valued = ((sample == 0) | np.isclose(sample, sample.max(0), rtol=1e-5, atol=0)).all(0)
    dense = (density > 0.5) & ~two_valued
    entry = _like_sizes(root_mean_square / np.sqrt(density), ~dense & (root_mean_square > 0))
    spread = np.maximum(unit * deviation, _LEAST_SPREAD * root_mean_square)
    size = np.where(dense, root_mean_square, entry)
    spread = np.where(dense, spread, size)
    lengths = unit * np.where(dense, deviation, np.sqrt(squares)) / spread
    return Scaling(size, spread, means / len(sample) * dense, float(np.linalg.norm(lengths)))


def _heavy_tailed(sample: NDArray[np.float32]) -> Scaling:
    """A column's usual size is the median of its values that are not negligible, as are the decayed
    sums of events long past."""
    sizes = np.abs(sample, dtype=float)
    ordered = np.sort(sizes, axis=0)
    negligible = (sizes <= _NEGLIGIBLE * ordered[len(sample) * 99 // 100].clip(max=1)).sum(0)
    middle = np.minimum((negligible + len(sample)) // 2, len(sample) - 1)
    usual = np.take_along_axis(ordered, middle[None], 0)[0]
    usual[usual < np.finfo(np.float32).tiny] = 1
    values = np.arcsinh(sample / usual)
    varies = np.ptp(values, axis=0) > 0
    # A column that never varied in training has taught nothing, and is silenced.
    spread = np.where(varies, values.std(0).clip(min=_LEAST_RAW_SPREAD), np.inf)
    return Scaling(spread, spread, values.mean(0)[None], float(varies.sum() ** 0.5), usual)


def _like_sizes(entry: Floats, sparse: NDArray[np.bool_]) -> Floats:
    usual = np.quantile(entry[sparse], 0.5, method="lower") if sparse.any() else 1.0
    unlike = sparse & ((entry > usual * _UNLIKE) | (entry < usual / _UNLIKE))
    return np.where(unlike, entry, usual)
