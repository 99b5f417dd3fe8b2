"""The views of a store's own rows, found by id."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from polyprep.apply.prediction.applied import AppliedRun, NodeInputs
from polyprep.apply.scoring.lookup import Lookup
from polyprep.core.errors import InputError
from polyprep.store.times import as_given


class StoredViews:
    """Asks `lookup` for the tables that it needs, which must then be built."""

    def __init__(self, applied: AppliedRun, lookup: Lookup) -> None:
        self._store, contents = applied.store, applied.store.contents
        if len(contents.ends) == 1:
            self._index, inputs = lookup.index(contents.target), applied.predictor.inputs
            self._tables = {
                key: lookup.stored(each.view, each.terms) for key, each in inputs.items()
            }
            self._times = lookup.times() if contents.has_dated_rows else None

    def batches(self, asked: list[Any], step: int) -> Iterator[NodeInputs]:
        """For no ids it gives the first row, from which an empty result gets its columns' types."""
        store, first = self._store, np.zeros(1, np.int64)
        if len(ends := store.contents.ends) > 1:
            raise InputError(
                f"Each row of {store.path} is about {' and '.join(ends)}, so one id names no row. "
                "Give `score_new` rows with those columns."
            )
        ids, rows = self._index.require(asked) if asked else (store.ids_of(first), first)
        for part in (slice(at, at + step) for at in range(0, len(rows), step)):
            keys = {"id": ids[part]}
            if self._times is not None:
                keys["time"] = as_given(self._times.read(rows[part]), store.contents.time_unit)
            yield NodeInputs(keys, {key: t.read(rows[part]) for key, t in self._tables.items()})
