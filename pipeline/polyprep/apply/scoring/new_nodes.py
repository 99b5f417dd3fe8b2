"""The views of nodes that a store never saw, made up from their neighbours' stored rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.apply.prediction.applied import AppliedRun, NodeInputs
from polyprep.apply.scoring.lookup import Lookup
from polyprep.apply.scoring.neighbors import read_neighbors
from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.inputs.encoding.rows import encode_rows
from polyprep.store.contents import FEATURES
from polyprep.store.polynomials import Floats
from polyprep.views.operators.catalog import OPERATORS
from polyprep.views.operators.new_nodes import WantedView, steps_to_target

_VALUE_COPIES = 16  # of a row in float64, which the recurrence holds at once


class NewViews:
    """Asks `lookup` for the tables that it needs, which must then be built."""

    def __init__(self, applied: AppliedRun, lookup: Lookup, progress: Progress) -> None:
        self._store, self._progress = applied.store, progress
        if not (steps := steps_to_target(applied.store.contents)):
            raise InputError(f"No relation of {applied.store.path} reaches the labelled nodes.")
        self._indexes = {step.sender: lookup.index(step.sender) for step in steps}
        predictor, self._rules, self._needs_steps = applied.predictor, {}, False
        for key, each in predictor.inputs.items():
            operator, is_converted = OPERATORS[each.view.operator], key in predictor.conversions
            wanted = WantedView(each.view, each.terms, predictor.training_labels(key), is_converted)
            self._rules[key] = operator.new_node_rule(wanted, lookup)
            self._needs_steps |= operator.tells_steps_apart
        self._step = applied.step_rows(_VALUE_COPIES * applied.predictor.stored_row_bytes)

    def batches(self, features: Any, neighbors: Any) -> Iterator[NodeInputs]:
        joining = read_neighbors(neighbors, self._store, self._indexes, self._needs_steps)
        values, ids = self._encoded(features, joining.count)
        joining = replace(joining, ids=ids, given={FEATURES: values})
        for start in range(0, joining.count, self._step):
            nodes = joining.part(part := slice(start, start + self._step))
            made = {key: rule(nodes) for key, rule in self._rules.items()}
            named = np.arange(joining.count)[part] if nodes.ids is None else nodes.ids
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
