"""What a reader may use while it opens an input: disk, memory, and what was fitted before."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.core.files import Location
from polyprep.core.sizes import MIB, format_size
from polyprep.inputs.labels import LabelInfo

# Earlier encodings to follow in place of fitting new ones: a node type's under its name, a
# relation's under `events_key`, and a row table's under ROWS_KEY.
Encodings = dict[str, dict[str, Any]]

_RESERVED_BYTES = 640 * MIB  # for the libraries, a reader's blocks and the batches in flight
_ALWAYS_SPARE_BYTES = 32 * MIB


@dataclass(frozen=True)
class Workspace:
    """Where an input that cannot be streamed as it is may be converted. The caller deletes both."""

    shared: Location  # workers can read it; it may be a URL, so write each file front to back
    scratch: Path  # local and private
    memory_bytes: int  # for the whole process
    progress: Progress
    dry_run: bool = False  # only the shapes are wanted, so no large download may start
    # What an earlier store fitted or worked out, to be followed for --like.
    encodings: Encodings = field(default_factory=dict)
    inferred: dict[str, str] = field(default_factory=dict)
    labels: LabelInfo | None = None
    # Whether a view needs the relations' events. Dated rows and --edge-columns imply it.
    histories: bool = False

    @property
    def spare_bytes(self) -> int:
        """The memory that a reader may fill."""
        return max(self.memory_bytes - _RESERVED_BYTES, _ALWAYS_SPARE_BYTES)

    @property
    def index_bytes(self) -> int:
        """What node ids may fill before they spill to disk. The rest is for labels and splits."""
        return self.spare_bytes // 2

    def require_memory(self, size: int, what: str) -> None:
        """`what` is the plural subject of the message."""
        if size > self.spare_bytes:
            raise InputError(
                f"{what} take {format_size(size)} of memory, and --memory "
                f"{format_size(self.memory_bytes)} leaves {format_size(self.spare_bytes)} "
                "for them. Raise --memory."
            )

    def warn(self, *warnings: str) -> None:
        for warning in warnings:
            self.progress(Notice(warning, warning=True))


@contextmanager
def releasing_memory() -> Iterator[None]:
    """Arrow keeps what it has freed, and the work that follows runs under the same cap."""
    try:
        yield
    finally:
        if "pyarrow" in sys.modules:
            sys.modules["pyarrow"].default_memory_pool().release_unused()
