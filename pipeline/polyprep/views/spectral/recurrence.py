"""The three-term recurrence on a block of channels, in place.

These are the `optbasis` and `favard` rules of `polyprep.nn.bases`, arranged to hold two vectors and
to pass over them twice a hop. Vectors are left unnormalised: `scales` holds their inverse lengths.

In half precision every vector is held times a power of two, the largest that cannot overflow
float16 even if one node had all of its length. That leaves the most room for small values.

Where a vector has few distinct values, as around a hub, its rounding errors agree, and would move
γ and √β by up to 5e-4. A Chebyshev term of order 10 magnifies that a hundredfold. So the recorded
γ and √β are those of the products before rounding. Those that are applied to the rounded vectors
are larger by the `ROUNDINGS`.
"""

from collections.abc import Callable, Iterator

import numpy as np

from polyprep.core.arrays import Floats, Positions, Singles
from polyprep.core.errors import InputError
from polyprep.nn.bases import BREAKDOWN
from polyprep.settings.names import Precision
from polyprep.store.polynomials import COEFFICIENTS, ROUNDINGS
from polyprep.views.backends.cpu import signal_bits
from polyprep.views.backends.interface import Backend, Block, spans
from polyprep.views.backends.matrix import Matrix
from polyprep.views.kernels import lanczos
from polyprep.views.kernels.lanczos import Numbers

BREAKDOWNS = {"single": BREAKDOWN, "half": 1e-3}  # each is above its precision's rounding noise
_HALF_CEILING = 2.0**15
_WIDEST_DEGREES = 1e17  # their sum over the least; there, underflow costs as much as rounding

SignalParts = Callable[[slice], Iterator[tuple[int, Numbers, Floats, Floats]]]
"""For a span of rows, each part of a signal: its first column, raw values, offset and scale."""


def recorded(precision: Precision) -> dict[str, int]:
    """The tables that a view keeps of `BlockRecurrence.state`, each with its row there."""
    names = *COEFFICIENTS, None, *ROUNDINGS * (precision == "half")
    return {name: row for row, name in enumerate(names) if name}


class BlockRecurrence:
    """With `given` (γ and √β) it follows them; without, it reads them off the data.

    `blocks` start as zeros. It takes two, or one for each vector in order to reorthogonalise.
    A given √β of 0 ends a channel: that vector and all later ones are zero.

    A third row of `given` is an earlier view's norms over its √N. Every scale is then a power of
    two times that view's, so that a node whose part of the graph is unchanged gets the same digits.
    Trees need that: the least rounding can carry a value across one of their thresholds.
    Two more rows are that view's `ROUNDINGS`, if it has them.
    """

    def __init__(
        self,
        backend: Backend,
        graph: Matrix,
        blocks: list[Block],
        order: int,
        reorthogonalize: bool,
        given: Floats | None,
    ) -> None:
        self._backend, self._graph, self._half = backend, graph, backend.precision == "half"
        self._reorthogonalize, self._free = reorthogonalize, given is None
        self.blocks, self._width = blocks, blocks[0].shape[1]
        rows = np.zeros((6, order + 1, self._width))
        self._gamma, self._sqrt_beta, self._norms, self._scales = rows[:4]
        self._gamma_rounding, self._sqrt_beta_rounding = rows[4:]
        self.state = rows if self._half else rows[:4]
        if given is not None:
            rows[:2] = given[:2]
            if self._half and len(given) > 3:
                rows[4:] = given[3:]
        self._repeats, self._shrink = given is not None and len(given) > 2, np.ones(self._width)
        if given is not None and self._repeats:
            self._shrink = 2 * np.frexp(given[2, 0] * np.sqrt(graph.rows))[0]
        self._longest = _longest_in_half(graph) if self._half else 1.0

    def start(self, rows: list[slice], parts: SignalParts) -> None:
        """Make vector 0 from a signal, which is zero outside the spans `rows`."""
        backend, u = self._backend, self.blocks[0]
        lengths = backend.map(lambda span: self._load(span, parts), rows)
        gain = self._level(rows, lengths) if self._half else np.ones(self._width)
        held = _finite(np.sqrt(backend.inner(self._graph, u, u)))
        length = self._matched(0, held / gain)
        # A power of two is exact, and keeps sums of extreme features within float32's range.
        exponent = np.frexp(held)[1]
        exponent[(abs(exponent) < 40) | self._half] = 0
        if exponent.any():
            factors = np.ldexp(1.0, -exponent)
            backend.map(lambda span: backend.rescale(u[span], factors), spans(self._graph.rows))
        self._scales[0] = _inverse(np.ldexp(length * gain, -exponent))
        if self._free:
            self._sqrt_beta[0], self._norms[:] = length, 1
        else:
            self._follow(0, np.where(length > 0, length, 1) * self._shrink)

    def step(self, k: int) -> None:
        """Make vector k+1."""
        backend, graph = self._backend, self._graph
        before, u, w = (self._block(hop) for hop in (k - 1, k, k + 1))
        scale, back, reach = self._scales[k], np.zeros(self._width), 2 + abs(self._gamma[k])
        if k > 0:
            back = self._sqrt_beta[k] * self._scales[k - 1] * self._norms[k - 1] / self._norms[k]
            reach += self._sqrt_beta[k] * self._norms[k - 1] / self._norms[k]
        gain = self._gain(reach)
        factors = np.array([scale * gain, back * gain], np.float32)
        along, error_along, error = backend.multiply(graph, (u, before, w), factors)
        if self._free:
            self._gamma[k] = (along - error_along) * scale / gain
            self._gamma_rounding[k] = error_along * scale / gain
        amount = (self._gamma[k] + self._gamma_rounding[k]) * scale * gain
        square, later_error = backend.subtract(graph, w, u, amount)
        error = error - amount * error_along + later_error  # ⟨all rounding errors, w⟩
        for hop in range(k + 1 if self._reorthogonalize else 0):
            amount = backend.inner(graph, w, self._block(hop)) * self._scales[hop] ** 2
            square = backend.subtract(graph, w, self._block(hop), amount)[0]
        length = _finite(np.sqrt(square)) / gain
        if self._free:
            rounding = error * _inverse(length) / gain**2
            alive = np.minimum(length, length - rounding) >= BREAKDOWNS[backend.precision]
            self._sqrt_beta[k + 1] = np.where(alive, length - rounding, 0)
            self._sqrt_beta_rounding[k + 1] = np.where(alive, rounding, 0)
            self._scales[k + 1] = _inverse(self._applied_sqrt_beta(k + 1) * gain)
        else:
            length[length < 1e-30] = 1  # a zero term does not end Favard's recurrence
            length = self._matched(k + 1, length)
            self._scales[k + 1] = _inverse(length * gain)
            self._follow(k + 1, self._norms[k] * length)

    def stored(self, k: int, rows: slice | Positions, columns: slice) -> Singles:
        """Vector k with length √N: a unit vector's values would underflow float16.

        One that repeats an earlier view is up to four times shorter.
        """
        scale = self._scales[k, columns] * np.sqrt(self._graph.rows) / self._shrink[columns]
        return self._backend.take(self._block(k), rows, columns, scale, self._graph.degrees[rows])

    def _block(self, hop: int) -> Block:
        return self.blocks[hop % len(self.blocks)]

    def _applied_sqrt_beta(self, k: int) -> Floats:
        return np.asarray(self._sqrt_beta[k] + self._sqrt_beta_rounding[k])

    def _matched(self, k: int, length: Floats) -> Floats:
        """To repeat an earlier view, `length` is rounded up to a power of two times its √β."""
        if not self._repeats:
            return length
        earlier = np.where(self._sqrt_beta[k] > 0, self._applied_sqrt_beta(k), 1)
        return np.asarray(np.ldexp(earlier, np.frexp(length / earlier)[1]))

    def _follow(self, k: int, length: Floats) -> None:
        """Record the norm of a given recurrence's term k, which has `length` before its √β."""
        ended = (self._sqrt_beta[: k + 1] == 0).any(axis=0)
        applied = self._applied_sqrt_beta(k)
        self._norms[k] = np.divide(length, applied, np.ones_like(length), where=~ended)
        self._scales[k, ended] = 0

    def _gain(self, length: Floats) -> Floats:
        """The power of two by which to hold a vector of at most this length."""
        if not self._half:
            return np.ones_like(length)
        return np.ldexp(self._longest, -np.frexp(length)[1])

    def _load(self, rows: slice, parts: SignalParts) -> Floats:
        """Enter a span of the signal. In half precision, return the lengths that set its gains."""
        lengths, degrees = np.zeros(self._width), self._graph.degrees[rows]
        for first, x, offset, scale in parts(rows):
            if self._half:
                own = lengths[first : first + x.shape[1]]
                own[:] = _finite(np.sqrt(lanczos.signal_squares(signal_bits(x), offset, scale)))
                scale = scale * self._gain(own)
            self._backend.put(self.blocks[0], x, rows.start, first, offset, scale, degrees)
        return lengths

    def _level(self, rows: list[slice], lengths: list[Floats]) -> Floats:
        """Bring all spans to one gain, and return it. This saves reading the signal twice."""
        gain = self._gain(np.sqrt(sum((part**2 for part in lengths), np.zeros(self._width))))

        def level(number: int) -> None:
            factors = np.where(lengths[number] > 0, gain / self._gain(lengths[number]), 1)
            self._backend.rescale(self.blocks[0][rows[number]], factors)

        self._backend.map(level, range(len(rows)))
        return gain


def _longest_in_half(graph: Matrix) -> float:
    """The length, a power of two, up to which no value of D^-1/2·v can overflow float16."""
    if not graph.weighted:
        return _HALF_CEILING
    degrees = graph.degrees
    least = float(degrees.min(where=degrees > 0, initial=max(degrees.max(), 1e-30)))
    degrees[degrees == 0] = least  # any degree serves an isolated node, and 1 may be far off
    if degrees.sum(dtype=np.float64) > _WIDEST_DEGREES * least:
        raise InputError(
            f"The nodes' total edge weights run from {least:.3g} to {degrees.max():.3g}, which is "
            "too wide a range for half precision. Use --precision single, or drop the lightest "
            "edges."
        )
    return float(_HALF_CEILING * 2 ** np.floor(np.log2(least) / 2))


def _inverse(values: Floats) -> Floats:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def _finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise InputError(
            "The recurrence left float32's range. Bring the features and edge weights, or Favard's "
            "γ and √β, closer to 1."
        )
    return values
