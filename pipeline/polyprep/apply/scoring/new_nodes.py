"""The views of nodes that a store never saw, made up from their neighbours' stored rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.apply.prediction.applied import AppliedRun, NodeInputs
from polyprep.apply.scoring.lookup import Lookup
from polyprep.apply.scoring.neighbors import Joining, read_neighbors, steps_to_target
from polyprep.apply.scoring.paths import NewPaths
from polyprep.apply.scoring.spectral import NewVectors
from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.inputs.encoding.rows import encode_rows
from polyprep.store.contents import FEATURES
from polyprep.store.polynomials import Floats

_VALUE_COPIES = 16  # of a row in float64, which the recurrence holds at once


class NewNodes:
    """Asks `lookup` for the tables that it needs, which must then be built."""

    def __init__(self, applied: AppliedRun, lookup: Lookup, progress: Progress) -> None:
        self._store, self._progress = applied.store, progress
        if not (steps := steps_to_target(applied.store.contents)):
            raise InputError(f"No relation of {applied.store.path} reaches the labelled nodes.")
        self._indexes = {step.sender: lookup.index(step.sender) for step in steps}
        inputs = applied.predictor.inputs
        self._needs_steps = not all(each.view.is_spectral for each in inputs.values())
        self._makers = {
            key: NewVectors(applied, key, lookup)
            if each.view.is_spectral
            else NewPaths(applied, key, lookup)
            for key, each in inputs.items()
        }
        self._step = applied.step_rows(_VALUE_COPIES * applied.predictor.stored_row_bytes)

    def batches(self, features: Any, neighbors: Any) -> Iterator[NodeInputs]:
        edges = read_neighbors(neighbors, self._store, self._indexes, self._needs_steps)
        values, ids = self._encoded(features, edges.count)
        for start in range(0, edges.count, self._step):
            part = slice(start, start + self._step)
            nodes = Joining(values[part], None if ids is None else ids[part], edges.part(part))
            made = {key: maker.make(nodes) for key, maker in self._makers.items()}
            named = np.arange(edges.count)[part] if nodes.ids is None else nodes.ids
            yield NodeInputs(named, {key: each.astype(np.float32) for key, each in made.items()})

    def _encoded(self, features: Any, count: int) -> tuple[Floats, NDArray[Any] | None]:
        """The features as the store's own were encoded and transformed, and any ids among them."""
        store = self._store
        signal = store.contents.signals.get(
            store.contents.signal_name(FEATURES, store.contents.target)
        )
        if not count:
            raise InputError(
                "`neighbors` is empty. Give a list for each new node, even an empty one."
            )
        if signal is None:
            return np.zeros((count, 0)), None
        if features is None:
            raise InputError(f"The nodes of {store.path} have features, so new ones need them too.")
        rows = encode_rows(signal.encoding, features, signal.channel_names)
        if rows.values.shape != (count, signal.channels):
            raise InputError(
                f"`features` has {len(rows.values):,} rows of {rows.values.shape[1]:,} values. The "
                f"{count:,} lists in `neighbors` need a row each, of {signal.channels:,} values."
            )
        for note in rows.notes:
            self._progress(Notice(note))
        return store.transformed(rows.values), None if rows.ids is None else _id_array(rows.ids)


def _id_array(ids: list[Any]) -> NDArray[Any]:
    array = np.array(ids)
    return array if array.dtype.kind in "iu" else np.array(list(map(str, ids)), object)
