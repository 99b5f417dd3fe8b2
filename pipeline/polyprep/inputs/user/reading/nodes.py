"""The nodes of one type, as the parts that refer to them need to know them.

The table readers are imported where they are used, so that arrays alone never load pyarrow.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import fingerprint
from polyprep.inputs.streams import BATCH_BYTES, IdStream

if TYPE_CHECKING:
    from polyprep.inputs.ids.index import KeyedIndex, NodeIndex


@dataclass(frozen=True, kw_only=True)
class IdsFromOne(IdStream):
    def batches(self, start: int, stop: int) -> Iterator[NDArray[Any]]:
        step = BATCH_BYTES // 8
        return (1 + np.arange(at, min(at + step, stop)) for at in range(start, stop, step))


@dataclass(frozen=True)
class KnownNodes:
    """Without `own_ids`, a node's id is its row, counted from `first_id`."""

    count: int
    origin: str  # what says which nodes there are, for messages
    first_id: int | None = 0  # None if nothing says so, and 0 is assumed
    own_ids: "KeyedIndex | None" = None
    staged_ids: IdStream | None = None
    has_rows: bool = True  # False if no file gives the nodes an order that arrays could follow

    @property
    def ids(self) -> IdStream | None:
        if self.first_id == 1:
            return IdsFromOne(name=self.origin, fingerprint=fingerprint("from 1"), dtype="int64")
        return self.staged_ids

    @cached_property
    def index(self) -> "NodeIndex":
        from polyprep.inputs.ids.index import PositionIndex

        return self.own_ids or PositionIndex(self.count, self.origin, self.first_id)

    @cached_property
    def row_index(self) -> "NodeIndex":
        from polyprep.inputs.ids.index import PositionIndex

        return PositionIndex(self.count, self.origin, 0)

    @cached_property
    def numbers_are_ids(self) -> bool:
        """Beside ids that are words, numbers in an array can only be rows."""
        if (index := self.own_ids) is None:
            return self.first_id == 1
        return not (index.is_text and self.has_rows) or index.has("0") or index.has("1")

    @property
    def are_shuffled(self) -> bool:
        """Whether the ids are 0 to N-1, out of order."""
        return self.own_ids is not None and self.own_ids.is_permutation

    def follow_rows(self, name: str) -> list[str]:
        """The note for an array, `name`, that numbers the nodes by their rows."""
        if self.own_ids is None:
            return []
        if self.own_ids.left_out or not self.has_rows:
            reason = "--until left some out" if self.has_rows else "no feature table lists them"
            raise InputError(
                f"{name} follows the order of the nodes, but {reason}. Give it as a table of ids."
            )
        return [f"{name} numbers the nodes by their rows in {self.origin}."]
