"""Bases whose three-term recurrence is fixed in advance."""

from collections.abc import Iterator
from functools import partial

from polyprep.core.errors import InputError
from polyprep.nn.bases.basis import Basis
from polyprep.nn.bases.recurrence import Step, recur
from polyprep.nn.bases.space import AnyArray, Space


def monomial_steps(order: int) -> list[Step]:
    return [(1, 0, 0)] * order


def chebyshev_steps(order: int) -> list[Step]:
    return [(2, 0, -1) if k else (1, 0, 0) for k in range(order)]


def monomial(space: Space, x: AnyArray, order: int) -> Iterator[AnyArray]:
    return recur(space, x, monomial_steps(order))


def chebyshev(space: Space, x: AnyArray, order: int) -> Iterator[AnyArray]:
    return recur(space, x, chebyshev_steps(order))


def jacobi(space: Space, x: AnyArray, order: int, a: float, b: float) -> Iterator[AnyArray]:
    if not (-1 < a < float("inf") and -1 < b < float("inf")):
        raise InputError(f"Jacobi's a and b must be finite and above -1, and are {a} and {b}.")
    return recur(space, x, (_jacobi_step(k, float(a), float(b)) for k in range(order)))


def _jacobi_step(k: int, a: float, b: float) -> Step:
    if k == 0:
        return (a + b + 2) / 2, (a - b) / 2, 0
    s = 2 * k + a + b
    divisor = 2 * (k + 1) * (k + a + b + 1) * s
    return (
        s * (s + 1) * (s + 2) / divisor,
        (s + 1) * (a * a - b * b) / divisor,
        -2 * (k + a) * (k + b) * (s + 2) / divisor,
    )


MONOMIAL = Basis("monomial", monomial)
CHEBYSHEV = Basis("chebyshev", chebyshev)
LEGENDRE = Basis("legendre", partial(jacobi, a=0.0, b=0.0))
JACOBI = Basis("jacobi", jacobi, {"a": 1.0, "b": 1.0})
