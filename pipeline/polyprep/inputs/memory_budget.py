"""The memory that converting an input may fill."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from polyprep.core.errors import InputError
from polyprep.core.sizes import MIB, format_size
from polyprep.inputs.streams import Workspace

# The libraries, a reader's blocks and the batches in flight.
_RESERVED_BYTES = 640 * MIB
_ALWAYS_SPARE_BYTES = 32 * MIB


def spare_bytes(workspace: Workspace) -> int:
    return max(workspace.memory_bytes - _RESERVED_BYTES, _ALWAYS_SPARE_BYTES)


def index_bytes(workspace: Workspace) -> int:
    """What node ids may fill before they spill to the disk. The rest is for labels and splits."""
    return spare_bytes(workspace) // 2


@contextmanager
def releasing_memory() -> Iterator[None]:
    """Arrow keeps what it has freed, and the work that follows runs under the same cap."""
    try:
        yield
    finally:
        if "pyarrow" in sys.modules:
            sys.modules["pyarrow"].default_memory_pool().release_unused()


def require_memory(size: int, what: str, workspace: Workspace) -> None:
    """`what` is the plural subject of the message."""
    if size > spare_bytes(workspace):
        raise InputError(
            f"{what} take {format_size(size)} of memory, and --memory "
            f"{format_size(workspace.memory_bytes)} leaves {format_size(spare_bytes(workspace))} "
            "for them. Raise --memory."
        )
