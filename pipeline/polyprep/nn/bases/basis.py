"""The interface that every polynomial basis has."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.nn.bases.space import AnyArray, Shift, Space, library, like


@dataclass(frozen=True)
class Basis:
    """The polynomials g_0..g_K.

    `rule(space, x, order, **parameters)` yields K+1 signals, for K multiplies. They are the
    g_k(P)x, unless the basis has a `mixing(order)` matrix, whose row k combines them into g_k(P)x.
    """

    name: str
    rule: Callable[..., Iterator[AnyArray]]
    parameters: Mapping[str, float] = field(default_factory=dict)
    mixing: Callable[[int], NDArray[np.float64]] | None = None
    sums_to_one: bool = False  # if not, g_0 is the constant
    # Its polynomials are read off the signal and the graph. Its vectors are then orthonormal, so
    # a store of them serves every other basis, and the same α means another filter elsewhere.
    adaptive: bool = False
    learnable: bool = False  # its γ and √β are free: a model can learn them, or a user give them

    def terms(self, shift: Shift, x: AnyArray, order: int, **parameters: Any) -> list[AnyArray]:
        """g_k(P)x for k = 0..order, where x is (n, channels) and shift(v) = P v."""
        terms = list(self.rule(Space(shift), x, order, **self.resolve(parameters)))
        if self.mixing is None:
            return terms
        return list(library(x).tensordot(like(self.mixing(order), x), library(x).stack(terms), 1))

    def identity(self, order: int) -> NDArray[np.float64]:
        """The α of the filter that changes nothing (for optbasis, nothing but the length)."""
        return np.ones(order + 1) if self.sums_to_one else np.eye(order + 1)[0]

    def resolve(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The default parameters, overridden by `given`."""
        for name in given:
            if name not in self.parameters:
                known = " and ".join(self.parameters) or "none"
                raise InputError(
                    f"The {self.name} basis has no parameter {name!r}. It takes {known}."
                )
        return {**self.parameters, **given}
