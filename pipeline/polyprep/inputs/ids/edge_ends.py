"""Tables as rows with one id at each end: no blank, no `NULL`, and no list."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.sizes import counted
from polyprep.inputs.ids.keys import are_blank
from polyprep.inputs.ids.lists import split_lists
from polyprep.inputs.tables.table import Batches, Table, WrappedTable, matches

NULL_WORDS: tuple[str, ...] = ("\\N", "NULL", "null", "NaN", "nan", "<NA>", "#N/A", "N/A", "n/a")
_NULLS_AMONG_NUMBERS = ("NA", "None", "none")  # Among words these may be Namibia, or a name.
_INTEGER = r"^-?\d+(\.0)?$"


class WholeEdges(WrappedTable):
    """`table` without the rows that lack an end, and with a row for each id of a list.

    `nulls` has each end's words for no id, and `marks` what separates the ids of a list.
    """

    def __init__(
        self, table: Table, nulls: Mapping[int, Sequence[str]], marks: Mapping[int, str]
    ) -> None:
        super().__init__(table)
        self._nulls = {end: pa.array(["", *words], pa.string()) for end, words in nulls.items()}
        self._marks, self._skipped = marks, 0

    @property
    def remarks(self) -> list[str]:
        """For the summary, once the rows have been read."""
        remarks = [
            f"Split the cells of {self.title(end)} in {self.name} into ids, at {mark!r}."
            for end, mark in self._marks.items()
            if mark
        ]
        if skipped := self._skipped:
            remarks.append(f"Skipped {counted(skipped, 'row')} of {self.name} with a blank end.")
        return remarks

    def row_count(self) -> int | None:
        return self.inner.row_count()

    def read(self, columns: Sequence[int]) -> Batches:
        wanted, kept = list(dict.fromkeys([*columns, *self._nulls])), 0
        self._skipped = 0
        for rows, arrays in self.inner.read(wanted):
            values = dict(zip(wanted, arrays, strict=True))
            for end, nulls in self._nulls.items():
                owners, ids = split_lists(values[end], self._marks.get(end, ""))
                if (blanks := _blanks(ids, nulls)) is not None:
                    owners, ids = owners[~blanks], ids.filter(~blanks)
                if ids is not values[end]:
                    self._skipped += len(rows) - int(np.count_nonzero(np.diff(owners, prepend=-1)))
                    rows, values = rows[owners], {at: v.take(owners) for at, v in values.items()}
                    values[end] = ids
            kept += len(rows)
            yield rows, [values[column] for column in columns]
        if self._skipped and not kept:
            ends = self.titles(list(self._nulls))
            raise InputError(f"No row of {self.name} has an id in both of the columns {ends}.")


def null_words(ids: pa.Array) -> tuple[str, ...]:
    """The words that mean no id, in a column that begins with `ids`."""
    if not pa.types.is_string(ids.type):
        return NULL_WORDS
    words = (*NULL_WORDS, *_NULLS_AMONG_NUMBERS)
    others = ids.filter(pc.invert(pc.is_in(ids, pa.array(words)))).drop_null()[:1000]
    return words if len(others) and matches(others, _INTEGER).all() else NULL_WORDS


def _blanks(ids: pa.Array, nulls: pa.Array) -> NDArray[np.bool_] | None:
    """None if there is none, which is the usual case and is found quickly."""
    if pa.types.is_string(ids.type):
        text = np.frombuffer(ids.buffers()[2] or b"", np.uint8)
        has_letters = text.max(initial=0) >= ord("A")
        if not (has_letters or ids.null_count or pc.min(pc.binary_length(ids)).as_py() == 0):
            return None
        blanks = pc.is_in(ids.fill_null(""), nulls)
    else:
        blanks = are_blank(ids)
    return np.asarray(blanks) if blanks.true_count else None
