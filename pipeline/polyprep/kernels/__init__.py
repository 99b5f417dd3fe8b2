"""Compiled loops. They release the GIL and are serial: callers bring the threads.

numba's cache does not notice a change to a callee in another file, so a kernel calls only
kernels of its own file.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    return cast(Function, njit(nogil=True, cache=True, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """Part of a kernel, compiled into its callers."""
    return cast(Function, njit(forceinline=True, error_model="numpy", _nrt=False)(function))
