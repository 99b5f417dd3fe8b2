"""The vector space that a basis's rule works in: signals of shape (nodes, channels)."""

import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

AnyArray: TypeAlias = Any  # a numpy array or a torch tensor
Scalars: TypeAlias = Any  # a number, or an AnyArray with one for each channel
Shift = Callable[[AnyArray], AnyArray]


def library(array: AnyArray) -> Any:
    """numpy or torch, whichever `array` belongs to."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def like(values: Any, array: AnyArray) -> AnyArray:
    """`values` with the library, type and device of `array`. A tensor keeps its gradient."""
    if library(array) is np:
        return np.asarray(values, array.dtype)
    return library(array).as_tensor(values, dtype=array.dtype, device=array.device)


class Space:
    """Signals with a shift P. A subclass may fuse each operation into one pass over memory."""

    def __init__(self, shift: Shift) -> None:
        self.shift = shift

    def step(
        self, now: AnyArray, before: AnyArray, scale: Scalars, stay: Scalars, back: Scalars
    ) -> AnyArray:
        """scale·P now + stay·now + back·before: one step of a three-term recurrence."""
        return self.add(self.add(scale * self.shift(now), stay, now), back, before)

    def add(self, total: AnyArray, amount: Scalars, signal: AnyArray) -> AnyArray:
        """total + amount·signal. The caller gives up `total`, which may be overwritten."""
        return total if isinstance(amount, int) and amount == 0 else total + amount * signal

    def dot(self, left: AnyArray, right: AnyArray) -> AnyArray:
        """The inner product of each channel."""
        return (left * right).sum(0)
