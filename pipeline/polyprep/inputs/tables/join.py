"""Matches the rows of a table with the nodes that they name."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Positions
from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress, quiet
from polyprep.core.sizes import counted
from polyprep.inputs.description import Description
from polyprep.inputs.ids.index import NodeIndex, look_up
from polyprep.inputs.ids.keys import require_id_type
from polyprep.inputs.tables import unknown_ids
from polyprep.inputs.tables.table import Cells, Table

Located = tuple[list[Positions], list[Cells]]  # the nodes that each id column names, and the cells
NodeRows = tuple[Positions, list[Cells]]  # each row's node, and its other cells
_OTHER_VALUE = (
    " Its rows do not agree. If each is about another date, name the times of both the edges and "
    "this table with --time-column, or say that the edges have none with --time-column edges=none."
)


class Join:
    """A table's rows with their nodes. It applies --unknown-ids, and counts the rows that it drops.

    `other_indexes` serve the id columns after the first.
    """

    def __init__(
        self,
        table: Table,
        index: NodeIndex,
        description: Description,
        progress: Progress,
        *other_indexes: NodeIndex,
    ) -> None:
        self.table, self.index, self._progress = table, index, progress
        self._indexes = (index, *other_indexes)
        self._drops = description.unknown_ids == "drop"
        self._dropped, self._first_dropped, self._later = 0, "", 0

    @property
    def notes(self) -> list[str]:
        notes = []
        if self._dropped:
            rows = counted(self._dropped, "row")
            notes.append(f"Dropped {rows} with an unknown id. The first is {self._first_dropped}.")
        if self._later:
            rows = counted(self._later, "row")
            notes.append(f"Left out {rows} of {self.table.name} naming nodes from --until on.")
        return notes

    def batches(
        self, ids: Sequence[int], others: Sequence[int], may_be_empty: bool = False
    ) -> Iterator[Located]:
        """The positions that the columns `ids` name, and the cells of `ids` and `others`."""
        self._dropped = self._later = kept = 0
        for positions, batch in self._located(ids, others, self._progress):
            wanted = np.minimum.reduce(positions) >= 0
            known = int(wanted.sum())
            if known < len(wanted) and not self._dropped:
                self._meet_unknown(positions, batch, int(wanted.argmin()))
            self._dropped += len(wanted) - known
            # The nodes that --until left out come after the others.
            for column, index in zip(positions, self._indexes, strict=False):
                wanted &= column < index.count
            self._later += known - int(wanted.sum())
            if not wanted.all():
                positions = [column[wanted] for column in positions]
                batch = [cells.part(wanted) for cells in batch]
            if len(positions[0]):
                kept += len(positions[0])
                yield positions, batch
        if not kept and (self._dropped or (self._later and not may_be_empty)):
            raise InputError(f"No row of {self.table.name} names known nodes. {self.index.origin}")
        if not (kept or may_be_empty):
            raise InputError(f"{self.table.name} has no rows.")

    def rows(self, id_column: int, others: Sequence[int]) -> Iterator[NodeRows]:
        """For a table whose rows each name one node."""
        self._id_column, self._seen = id_column, np.zeros(self.index.count, bool)
        for (positions,), (_, *cells) in self.batches([id_column], others):
            yield positions, cells
            self._seen[positions] = True

    def nodes(self, id_column: int, others: Sequence[int]) -> Iterator[NodeRows]:
        """Like `rows`, where no node may have two."""
        for positions, cells in self.rows(id_column, others):
            ordered = np.sort(positions)
            repeats = [*ordered[1:][ordered[1:] == ordered[:-1]], *positions[self._seen[positions]]]
            if repeats:
                raise self._repeat_error(repeats[0])
            yield positions, cells

    def put(self, out: NDArray[Any], positions: Positions, values: NDArray[Any]) -> None:
        """Put the `values` of the latest batch of `rows` in `out`. A node's rows must agree."""
        is_new = ~self._seen[positions]
        out[positions[is_new]] = values[is_new]
        held = out[positions]
        differ = (held != values) & ((held == held) | (values == values))  # NaN agrees with NaN.
        if differ.any():
            raise self._repeat_error(positions[differ.nonzero()[0][0]], _OTHER_VALUE)

    def _located(
        self, ids: Sequence[int], others: Sequence[int], progress: Progress
    ) -> Iterator[Located]:
        def read() -> Iterator[list[Cells]]:
            for batch in self.table.batches([*ids, *others], progress):
                for cells in batch[: len(ids)]:
                    require_id_type(cells)
                yield batch

        return look_up(self._indexes[: len(ids)], read)

    def _meet_unknown(self, positions: list[Positions], batch: list[Cells], at: int) -> None:
        """Row `at` has the first unknown id. Refuse it, unless such rows may be dropped."""
        ids, end = batch[: len(positions)], int(np.argmin([column[at] for column in positions]))
        cells, index = ids[end], self._indexes[end]
        is_blank = not cells.values[at].is_valid
        fact = "the id is blank." if is_blank else f"{cells.shown(at)} is not a node's id."
        fact += f" {index.origin}"
        same_type = [c.column for c, own in zip(ids, self._indexes, strict=False) if own is index]
        highest = unknown_ids.highest_from_one(self.table, same_type, index)
        is_one_past = highest > index.count and cells.shown(at).strip("'") == str(index.count)
        if highest == index.count or (is_one_past and not self._drops):
            raise cells.error(at, f"{fact} {unknown_ids.FROM_ONE}")
        doubt, is_likely = "", False
        if len(same_type) == 2:
            doubt, is_likely = unknown_ids.second_type(positions, ids)
        if not self._drops:
            drop = unknown_ids.about_dropping(positions)
            advice = doubt if is_likely else f"{doubt} If not: {drop}" if doubt else drop
            raise cells.error(at, f"{fact} {advice}")
        if is_likely:
            self._progress(Notice(f"{self.table.name}: {doubt}", warning=True))
        self._first_dropped = f"{cells.shown(at)} at {cells.place(at)}"

    def _repeat_error(self, position: int, advice: str = "") -> InputError:
        places = (
            (ids, int(at))
            for (positions,), (ids,) in self._located([self._id_column], [], quiet)
            for at in np.flatnonzero(positions == position)
        )
        return repeat_error(places, advice)


def repeat_error(places: Iterator[tuple[Cells, int]], advice: str = "") -> InputError:
    """About the first two `places`. Finding them again saves keeping every row's number."""
    (first, first_at), (second, at) = next(places), next(places)
    earlier = first.table.place(int(first.rows[first_at]))
    return second.error(
        at,
        f"the id {second.shown(at)} is repeated from {earlier}. Keep one row for each node or, if "
        "another column holds the ids, name it with --id-column. If the table has no id column, "
        f"pass --id-column none.{advice}",
    )
