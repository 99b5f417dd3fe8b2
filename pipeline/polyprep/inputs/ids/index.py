"""The nodes of one type, and the position of the node that an id names.

Arrays alone never load pyarrow, so it is imported where it is used.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from polyprep.core.arrays import Positions
from polyprep.core.errors import InputError
from polyprep.core.files import fingerprint
from polyprep.inputs.streams import BATCH_BYTES, IdStream

if TYPE_CHECKING:
    import pyarrow as pa

    from polyprep.inputs.ids.spilled import SpilledLookup
    from polyprep.inputs.tables.table import Cells


class NodeIndex:
    """Nodes whose ids are their rows, counted from `first_id`. A `KeyedIndex` has other ids.

    `name` is the file that says which nodes there are. `first_id` is None if 0 is only assumed.
    """

    has_own_ids = False
    is_text = False
    has_rows = True  # False if no file gives the nodes an order that arrays could follow
    left_out = 0  # the nodes that --until left out, whose positions follow the others'

    def __init__(self, count: int, name: str, first_id: int | None = 0) -> None:
        self.count, self.name, self.first_id = count, name, first_id or 0
        self.may_count_from_one = first_id is None
        # For messages: where the ids come from, or what they are.
        self.origin = f"The nodes of {name} are {self.first_id} to {self.first_id + count - 1:,}."
        self.ids: IdStream | None = None  # for the store, unless they are 0, 1, 2 and so on
        if first_id == 1:
            self.ids = _IdsFromOne(name=name, fingerprint=fingerprint("from 1"), dtype="int64")

    def find(self, ids: "pa.Array") -> Positions:
        """Each id's position, or -1. A whole table's ids go through `look_up`."""
        from polyprep.inputs.ids.keys import as_integers

        positions = as_integers(ids, "int64").fill_null(-1).to_numpy() - self.first_id
        return np.where((positions >= 0) & (positions < self.count), positions, -1)

    def has(self, text: str) -> bool:
        import pyarrow as pa

        return bool(self.find(pa.array([text], pa.string()))[0] >= 0)

    def disk_lookup(self) -> "SpilledLookup | None":
        """For an index on disk, which must see all of a table's ids before it can answer."""
        return None

    @cached_property
    def by_row(self) -> "NodeIndex":
        """The same nodes, numbered by their rows."""
        return NodeIndex(self.count, self.name)

    @cached_property
    def numbers_are_ids(self) -> bool:
        """Whether the numbers in an array must be looked up, and are not the nodes' rows."""
        if not self.has_own_ids:
            return self.first_id == 1
        return not (self.is_text and self.has_rows) or self.has("0") or self.has("1")

    @property
    def are_shuffled(self) -> bool:
        """Whether the ids are 0 to N-1, out of order."""
        return False

    def follow_rows(self, array: str) -> list[str]:
        """The note for an array that numbers the nodes by their rows, if it can."""
        if not self.has_own_ids:
            return []
        if self.left_out or not self.has_rows:
            reason = "--until left some out" if self.has_rows else "no feature table lists them"
            raise InputError(
                f"{array} follows the order of the nodes, but {reason}. Give it as a table of ids."
            )
        return [f"{array} numbers the nodes by their rows in {self.name}."]


def look_up(
    indexes: Sequence[NodeIndex], read: Callable[[], Iterator[list["Cells"]]]
) -> Iterator[tuple[list[Positions], list["Cells"]]]:
    """Each batch of `read()`, with the positions that its first columns name, one for each index.

    If any of the indexes is on disk, the batches are read twice.
    """
    on_disk = {index: lookup for index in {*indexes} if (lookup := index.disk_lookup())}
    for batch in read() if on_disk else ():
        for index, cells in zip(indexes, batch, strict=False):
            if index in on_disk:
                on_disk[index].ask(cells.values)
    for batch in read():
        pairs = zip(indexes, batch, strict=False)
        yield [(on_disk.get(index) or index).find(cells.values) for index, cells in pairs], batch


@dataclass(frozen=True, kw_only=True)
class _IdsFromOne(IdStream):
    def batches(self, start: int, stop: int) -> Iterator[Positions]:
        step = BATCH_BYTES // 8
        return (1 + np.arange(at, min(at + step, stop)) for at in range(start, stop, step))
