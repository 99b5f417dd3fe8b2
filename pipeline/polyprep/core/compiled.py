"""Decorators for compiled loops. Such kernels release the GIL and are serial.

Callers bring the threads. numba's cache does not notice a change to a callee in another file, so
a kernel calls only kernels of its own file.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    return _cached(function)


def fused_kernel(function: Function) -> Function:
    """A kernel that may round a multiply and an add as one, so its bits depend on the processor."""
    return _cached(function, fastmath={"contract"})


def _cached(function: Function, **options: Any) -> Function:
    compiled = njit(nogil=True, error_model="numpy", **options)(function)
    # With no folder to write to, as in a read-only install, each process compiles for itself.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Part of a kernel, compiled into its callers."""
    return cast(Function, njit(forceinline=True, error_model="numpy", _nrt=False)(function))
