"""OptBasis: Favard's recurrence with γ and √β read off the signal, which is Lanczos's process."""

from collections.abc import Iterator
from typing import NamedTuple

from polyprep.nn.bases.basis import Basis
from polyprep.nn.bases.space import AnyArray, Space, library

BREAKDOWN = 1e-5  # a smaller √β means that the channel's Krylov space is used up


class Lanczos(NamedTuple):
    """v_0..v_K and their recurrence. √β_0 is ‖x‖, and γ has only K entries."""

    vectors: list[AnyArray]
    gamma: list[AnyArray]
    sqrt_beta: list[AnyArray]


def lanczos(space: Space, x: AnyArray, order: int) -> Lanczos:
    """A zero or used-up channel has zero vectors, and √β = 0, from there on."""
    before, length = _normalized(space, x, 0)
    now, found = before, Lanczos([before], [], [length])
    for k in range(order):
        w = space.step(now, before, 1, 0, -length if k else 0)
        found.gamma.append(space.dot(w, now))
        w = space.add(w, -found.gamma[k], now)
        before, (now, length) = now, _normalized(space, w, BREAKDOWN)
        found.vectors.append(now)
        found.sqrt_beta.append(length)
    return found


def _normalized(space: Space, w: AnyArray, floor: float) -> tuple[AnyArray, AnyArray]:
    square = space.dot(w, w)
    alive = square > floor**2
    # The root is never taken of 0, where its gradient is infinite.
    length = library(w).where(alive, square, 1) ** 0.5
    return w * (alive / length), length * alive


def optbasis(space: Space, x: AnyArray, order: int) -> Iterator[AnyArray]:
    return iter(lanczos(space, x, order).vectors)


OPTBASIS = Basis("optbasis", optbasis, adaptive=True)
