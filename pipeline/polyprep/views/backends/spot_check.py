"""A pass that another device makes, worked out again by the CPU's kernels on a sample of rows."""

from typing import Any

import numpy as np

from polyprep.core.arrays import Floats, Positions, Singles
from polyprep.core.errors import PolyprepError
from polyprep.views.backends.cpu import put_rows
from polyprep.views.backends.interface import Backend, Block
from polyprep.views.backends.matrix import Matrix
from polyprep.views.kernels import lanczos
from polyprep.views.kernels.lanczos import Numbers
from polyprep.views.kernels.simd import lanes_of

_PLACES, _ROWS_AT_EACH = 8, 32
_MOST_ENTRIES = 2**12  # of a sampled row
_ALL = slice(None)


class SpotCheck:
    """Make it before the pass, which may overwrite `before`, and `confirm` after."""

    def __init__(
        self, backend: Backend, matrix: Matrix, source: Block, rows: Positions | None, maximum: bool
    ) -> None:
        self._backend = backend
        self._places = _sample(matrix.counts if rows is None else matrix.counts[rows])
        sampled = self._places if rows is None else rows[self._places]
        chunks = [matrix.chunk(number, sampled) for number in range(matrix.chunks)]
        neighbors = np.concatenate([chunk.neighbors for chunk in chunks], dtype=np.int64)
        weights = np.concatenate([c.weights for c in chunks]) if matrix.weighted else None
        nodes, inverse = np.unique(neighbors, return_inverse=True)
        u, entries = backend.take(source, nodes, _ALL), inverse.astype(np.uint32)
        counts, degrees, lanes = matrix.counts[sampled], matrix.degrees[sampled], lanes_of(u)
        self._expected = out = np.empty((len(sampled), len(lanes)), np.float32)
        if maximum:
            lanczos.maximum_rows(out, entries, 0, counts, u, lanes)
        else:
            lanczos.mean_rows(out, entries, weights, 0, counts, degrees, u, lanes)
        self._size = abs(u).max(axis=0, initial=0)

    def then_combine(self, before: Block, factors: Singles) -> None:
        """Expect `Backend.multiply`'s result in place of the mean."""
        earlier = self._backend.take(before, self._places, _ALL) * factors[1]
        self._expected = self._expected * factors[0] - earlier
        self._size = self._size * abs(factors[0]) + abs(earlier).max(axis=0, initial=0)

    def confirm(self, out: Block) -> None:
        found = self._backend.take(out, self._places, _ALL)
        _compare(found, self._expected, self._backend.dtype, 1e-5 * self._size)


def confirm_put(
    backend: Backend,
    target: Block,
    x: Numbers,
    offset: Floats,
    scale: Floats,
    degrees: Numbers | None,
) -> None:
    """Compare the first rows that `Backend.put` wrote to `target` with the CPU's."""
    x = x[:_ROWS_AT_EACH]
    expected = np.empty(x.shape, backend.dtype)
    put_rows(expected, 0, x, offset, scale, degrees)
    found = backend.read(target, slice(len(x)), _ALL)
    _compare(found.astype(np.float32), expected.astype(np.float32), backend.dtype, 0)


def card_at_fault(finding: str) -> PolyprepError:
    return PolyprepError(
        f"{finding}. The card, its driver or Triton is at fault. Run the same command with "
        "--device cpu, which keeps the finished work."
    )


def _compare(
    found: Singles, expected: Singles, dtype: np.dtype[Any], slack: Singles | float
) -> None:
    allowed = slack + np.finfo(dtype).eps * abs(expected) + np.finfo(dtype).tiny
    with np.errstate(invalid="ignore"):
        wrong = np.isfinite(expected) & ~(abs(found - expected) <= allowed)
    if wrong.any():
        raise card_at_fault(
            f"The GPU's result differs from the CPU's on {wrong.any(axis=1).sum()} of "
            f"{len(wrong)} sampled rows, such as {found[wrong][0]:.6g} for {expected[wrong][0]:.6g}"
        )


def _sample(counts: np.ndarray) -> Positions:
    """Groups of rows from the first to the last, which lie in few chunks, and a long row."""
    starts = np.linspace(0, max(len(counts) - _ROWS_AT_EACH, 0), _PLACES).astype(np.int64)
    rows = (starts[:, None] + np.arange(min(_ROWS_AT_EACH, len(counts)))).ravel()
    early = counts[: 2**20]
    long = np.flatnonzero((early > lanczos.RUN) & (early <= _MOST_ENTRIES))[:1]
    return np.union1d(rows[counts[rows] <= _MOST_ENTRIES], long)
