"""Matches the rows of a table with the nodes that they name."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress, quiet
from polyprep.core.sizes import counted
from polyprep.inputs.description import Description
from polyprep.inputs.ids.index import NodeIndex, Positions
from polyprep.inputs.ids.keys import require_id_type
from polyprep.inputs.tables import unknown_ids
from polyprep.inputs.tables.table import Cells, Table

Located = tuple[list[Positions], list[Cells]]
_OTHER_VALUE = (
    " Its rows do not agree. If each is about another date, name the times of both the edges and "
    "this table with --time-column, or say that the edges have none with --time-column edges=none."
)


class Join:
    """Applies --unknown-ids, and counts the rows that it drops.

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
        self._filled: tuple[NDArray[Any], NDArray[np.bool_]] | None = None

    @property
    def notes(self) -> list[str]:
        dropped, later = counted(self._dropped, "row"), counted(self._later, "row")
        notes = {
            f"Dropped {dropped} with an unknown id. The first is {self._first_dropped}.": (
                self._dropped
            ),
            f"Left out {later} of {self.table.name} naming nodes from --until on.": self._later,
        }
        return [note for note, count in notes.items() if count]

    def batches(
        self, ids: Sequence[int], others: Sequence[int], may_be_empty: bool = False
    ) -> Iterator[Located]:
        """The positions that the columns `ids` name, and the cells of `ids` and `others`."""
        self._dropped = self._later = kept = 0
        for positions, batch in self._located(ids, others, self._progress):
            wanted = np.minimum.reduce(positions) >= 0
            if not wanted.all():
                self._drop(positions, batch, wanted)
            known = int(wanted.sum())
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

    def nodes(
        self, id_column: int, others: Sequence[int]
    ) -> Iterator[tuple[Positions, list[Cells]]]:
        """For a table with one row for a node: positions, and the cells of `others`."""
        seen = np.zeros(self.index.count, bool)
        for (positions,), (_, *cells) in self.batches([id_column], others):
            ordered = np.sort(positions)
            repeats = [*ordered[1:][ordered[1:] == ordered[:-1]], *positions[seen[positions]]]
            if repeats:
                raise self._repeat_error(id_column, int(repeats[0]))
            seen[positions] = True
            yield positions, cells

    def fill(
        self, id_column: int, positions: Positions, values: NDArray[Any], out: NDArray[Any]
    ) -> None:
        """Put each row's `values` in its node's row of `out`. A node's rows must agree."""
        if self._filled is None or self._filled[0] is not out:
            self._filled = out, np.zeros(self.index.count, bool)
        is_new = ~self._filled[1][positions]
        out[positions[is_new]], self._filled[1][positions] = values[is_new], True
        held = out[positions]
        if (wrong := (held != values) & ((held == held) | (values == values))).any():
            row = wrong.reshape(len(wrong), -1).any(axis=1).argmax()
            raise self._repeat_error(id_column, int(positions[row]), _OTHER_VALUE)

    def _located(
        self, ids: Sequence[int], others: Sequence[int], progress: Progress
    ) -> Iterator[Located]:
        indexes = self._indexes[: len(ids)]
        by_index = {index: index.lookup() for index in dict.fromkeys(indexes)}
        lookups = [by_index[index] for index in indexes]

        def read() -> Iterator[list[Cells]]:
            for batch in self.table.batches([*ids, *others], progress):
                for cells in batch[: len(ids)]:
                    require_id_type(cells)
                yield batch

        if any(lookup.needs_preview for lookup in lookups):
            for batch in read():
                for lookup, cells in zip(lookups, batch, strict=False):
                    lookup.preview(cells.values)
        for batch in read():
            pairs = zip(lookups, batch, strict=False)
            yield [lookup.find(cells.values) for lookup, cells in pairs], batch

    def _drop(
        self, positions: list[Positions], batch: list[Cells], known: NDArray[np.bool_]
    ) -> None:
        if not self._dropped:
            at = int(known.argmin())
            end = int(np.argmin([column[at] for column in positions]))
            self._meet_unknown(positions, batch[: len(positions)], end, at)
        self._dropped += len(known) - int(known.sum())

    def _meet_unknown(
        self, positions: list[Positions], ids: list[Cells], end: int, at: int
    ) -> None:
        """The first unknown id is row `at` of `ids[end]`."""
        cells, index = ids[end], self._indexes[end]
        is_blank = not cells.values[at].is_valid
        fact = "the id is blank." if is_blank else f"{cells.shown(at)} is not a node's id."
        fact += f" {index.origin}"
        same_type = [
            column.column for column, i in zip(ids, self._indexes, strict=False) if i is index
        ]
        highest = unknown_ids.highest_from_one(self.table, same_type, index)
        is_one_past = highest > index.count and cells.shown(at).strip("'") == str(index.count)
        if highest == index.count or (is_one_past and not self._drops):
            raise cells.error(at, f"{fact} {unknown_ids.FROM_ONE}")
        doubt, is_likely = (
            unknown_ids.second_type(positions, ids) if len(same_type) == 2 else ("", False)
        )
        if not self._drops:
            drop = unknown_ids.way_out(positions)
            advice = doubt if is_likely else f"{doubt} If not: {drop}" if doubt else drop
            raise cells.error(at, f"{fact} {advice}")
        if is_likely:
            self._progress(Notice(f"{self.table.name}: {doubt}", warning=True))
        self._first_dropped = f"{cells.shown(at)} at {cells.place(at)}"

    def _repeat_error(self, id_column: int, position: int, advice: str = "") -> InputError:
        places = (
            (ids, int(at))
            for (positions,), (ids,) in self._located([id_column], [], quiet)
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
