"""The views of nodes that a store never saw, made up from their neighbours' stored rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.apply.prediction.applied import AppliedRun
from polyprep.apply.prediction.predictions import RowKeys
from polyprep.apply.scoring.index import as_texts
from polyprep.apply.scoring.lookup import Lookup
from polyprep.apply.scoring.neighbors import Neighbors, linked, read_neighbors
from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.inputs.encoding.rows import encode_rows, named_table
from polyprep.inputs.tables import columns
from polyprep.inputs.transforms import Floats
from polyprep.models.learning.inputs import Values
from polyprep.store.records import FEATURES
from polyprep.views.operators.catalog import OPERATORS
from polyprep.views.operators.new_nodes import UNSEEN, NewNodes, WantedView, steps_to_target

_VALUE_COPIES = 16  # of a row in float64, which the recurrence holds at once


class NewBatch(NamedTuple):
    keys: RowKeys
    values: Values  # the models' inputs
    counts: dict[str, NDArray[np.int64]]  # the result's last columns: what had to be made up


class NewNodeViews:
    """Asks `lookup` for the tables that it needs, which must then be built."""

    def __init__(self, applied: AppliedRun, lookup: Lookup, progress: Progress) -> None:
        self._store, self._progress = applied.store, progress
        if not (steps := steps_to_target(applied.store.contents)):
            raise InputError(f"No relation of {applied.store.path} reaches the labelled nodes.")
        self._indexes = {step.sender: lookup.index(step.sender) for step in steps}
        target = self._store.contents.target
        lacks_rows = target in self._indexes and self._store.rows < self._store.nodes
        self._every_node = lookup.index(target, every_node=True) if lacks_rows else None
        self._rules, self._needs_steps = {}, False
        for key, wanted in wanted_views(applied).items():
            operator = OPERATORS[wanted.view.operator]
            self._rules[key] = operator.new_node_rule(wanted, lookup)
            self._needs_steps |= operator.tells_steps_apart
        name = self._store.contents.signal_name(FEATURES, target)
        is_read = any(each.view.signal == name for each in applied.predictor.inputs.values())
        self._features = self._store.contents.signals[name] if is_read else None
        self._step = applied.step_rows(_VALUE_COPIES * applied.predictor.stored_row_bytes)

    def batches(
        self, features: Any, neighbors: Neighbors | None, most: int | None = None
    ) -> Iterator[NewBatch]:
        step = min(self._step, most or self._step)
        neighbors = linked(features, neighbors, self._store.contents)
        joining = read_neighbors(neighbors, self._store, self._find, self._needs_steps)
        if not joining.count:
            raise InputError(
                "`neighbors` is empty. Give a list for each new node, even an empty one."
            )
        given = self._encoded(features, joining.count)
        joining = replace(joining, given=given, ids=self._ids(features, joining.count))
        for start in range(0, joining.count, step):
            nodes = joining.part(part := slice(start, start + step))
            made = {key: rule(nodes).astype(np.float32) for key, rule in self._rules.items()}
            named = np.arange(joining.count)[part] if nodes.ids is None else nodes.ids
            counts = {"unseen_neighbors": _unseen(nodes)}
            if nodes.filled_edges:
                counts["filled_edges"] = np.sum(list(nodes.filled_edges.values()), axis=0)
            yield NewBatch({"id": named}, made, counts)

    def _find(self, node_type: str, ids: NDArray[np.object_]) -> NDArray[np.int64]:
        """A neighbour that has a history, but no row in the store, must not pass for unseen."""
        rows = (index := self._indexes[node_type]).find(ids)
        if self._every_node is not None and node_type == self._store.contents.target:
            absent = ids[rows == UNSEEN]
            if len(left_out := absent[self._every_node.find(absent) != UNSEEN]):
                raise index.unknown(left_out.tolist())
        return rows

    def _encoded(self, features: Any, count: int) -> dict[str, Floats]:
        """By kind of signal: the features, as the store's own were encoded and transformed."""
        if (signal := self._features) is None:
            return {}
        if features is None:
            raise InputError("The run reads the nodes' features, so new ones need them too.")
        rows = encode_rows(signal.encoding, features, signal.channel_names)
        if rows.values.shape != (count, signal.channels):
            raise InputError(
                f"`features` has {len(rows.values):,} rows of {rows.values.shape[1]:,} values. The "
                f"{count:,} lists in `neighbors` need a row each, of {signal.channels:,} values."
            )
        for note in rows.notes:
            self._progress(Notice(note))
        return {FEATURES: self._store.transformed(rows.values)}

    def _ids(self, features: Any, count: int) -> NDArray[Any] | None:
        """From the store's own id column, or from one with a usual name."""
        if features is None or (table := named_table(features)) is None:
            return None
        own = columns.key(str(self._store.contents.reading.get("id_column")))
        if not (found := columns.usual(table, [own]) or columns.usual(table, columns.IDS)):
            return None
        ids = [name for _, (array,) in table.read(found[:1]) for name in array.to_pylist()]
        if len(ids) != count:
            raise InputError(f"`features` has {len(ids):,} rows, and `neighbors` {count:,} lists.")
        return array if (array := np.array(ids)).dtype.kind in "iu" else as_texts(ids)


def wanted_views(applied: AppliedRun) -> dict[str, WantedView]:
    """The models' inputs, by key."""
    predictor = applied.predictor
    return {
        key: WantedView(
            each.view, each.terms, predictor.training_labels(key), key in predictor.conversions
        )
        for key, each in predictor.inputs.items()
    }


def _unseen(nodes: NewNodes) -> NDArray[np.int64]:
    each = (edges.sign() @ (nodes.rows[kind] == UNSEEN) for kind, edges in nodes.undirected.items())
    return np.asarray(sum(each), np.int64)
