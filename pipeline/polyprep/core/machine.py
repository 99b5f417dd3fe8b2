"""What a worker offers, and what its process takes before any work."""

import ctypes
from contextlib import suppress
from dataclasses import dataclass

from polyprep.core.sizes import MIB

PROCESS_BYTES = 420 * MIB  # Python, the libraries, the compiler, and Dask's scheduler and worker
_ENGINE_BYTES = 200 * MIB  # the part of that which only loads when a stage starts


@dataclass(frozen=True)
class Machine:
    """One worker's memory and threads, and how many such workers there are."""

    memory_bytes: int
    threads: int
    workers: int = 1
    device_bytes: int = 0  # free on a worker's GPU, when the job uses one
    hands_on: bool = False  # whether a task's result may reach the next before it is on the disk


def process_bytes(resident_bytes: int) -> int:
    """The memory of a worker's process that held `resident_bytes` before the stage began."""
    return max(PROCESS_BYTES, resident_bytes + _ENGINE_BYTES)


def return_freed_memory() -> None:
    """glibc keeps freed arrays of under 32 MiB, which the next stage's blocks cannot reuse."""
    with suppress(OSError, AttributeError):  # other C libraries have no such call
        ctypes.CDLL("libc.so.6").malloc_trim(0)
