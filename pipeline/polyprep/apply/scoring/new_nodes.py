"""The views of nodes that a store never saw, made up from their neighbours' stored rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.apply.prediction.batches import Batch, steps
from polyprep.apply.prediction.predictor import Predictor
from polyprep.apply.scoring.index import as_texts
from polyprep.apply.scoring.lookup import Lookup
from polyprep.apply.scoring.neighbors import Neighbors, read_neighbors, with_links
from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError
from polyprep.core.events import Notice
from polyprep.inputs.encoding.rows import encode_rows, named_table
from polyprep.inputs.tables import columns
from polyprep.store.records import FEATURES
from polyprep.views.operators.catalog import OPERATORS
from polyprep.views.operators.new_nodes import UNSEEN, NewNodes, WantedView, steps_to_target

_VALUE_COPIES = 16  # of a row in float64, which the recurrence holds at once


class NewNodeViews:
    """Asks `lookup` for the tables that it needs, which must then be built."""

    def __init__(self, predictor: Predictor, lookup: Lookup) -> None:
        self._store, self._progress, store = predictor.store, predictor.progress, predictor.store
        contents, wanted = store.contents, wanted_views(predictor)
        self._indexes = {s.sender: lookup.index(s.sender) for s in steps_to_target(contents)}
        if not self._indexes:
            raise InputError(f"No relation of {store.path} reaches the labelled nodes.")
        lacks_rows = contents.target in self._indexes and store.rows < store.nodes
        self._every_node = lookup.index(contents.target, every_node=True) if lacks_rows else None
        operators = {key: OPERATORS[each.view.operator] for key, each in wanted.items()}
        self._rules = {key: operators[key].new_node_rule(wanted[key], lookup) for key in wanted}
        self._needs_steps = any(operator.tells_steps_apart for operator in operators.values())
        name = contents.signal_name(FEATURES, contents.target)
        is_read = any(each.view.signal == name for each in wanted.values())
        self._features = contents.signals[name] if is_read else None
        self._step = predictor.step_rows(_VALUE_COPIES * predictor.row_bytes)

    def batches(self, features: Any, neighbors: Neighbors | None, most: int) -> Iterator[Batch]:
        """The nodes that `score_new` was given, at `most` so many at a time."""
        neighbors = with_links(features, neighbors, self._store.contents)
        every = read_neighbors(neighbors, self._store, self._find, self._needs_steps)
        given, ids = self._encoded(features, every.count), self._ids(features, every.count)
        every = replace(every, given=given, ids=ids)
        for part in steps(every.count, min(self._step, most)):
            nodes = every.part(part)
            values = {key: rule(nodes).astype(np.float32) for key, rule in self._rules.items()}
            keys = {"id": np.arange(every.count)[part] if nodes.ids is None else nodes.ids}
            counts = {"unseen_neighbors": _unseen(nodes)}
            if nodes.filled_edges:
                counts["filled_edges"] = np.sum(list(nodes.filled_edges.values()), axis=0)
            yield Batch(keys, values, is_new=True, counts=counts)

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
        own = {columns.key(self._store.contents.id_column)} - {""}
        if not (found := columns.usual(table, own) or columns.usual(table, columns.IDS)):
            return None
        ids = [name for _, (array,) in table.read(found[:1]) for name in array.to_pylist()]
        if len(ids) != count:
            raise InputError(f"`features` has {len(ids):,} rows, and `neighbors` {count:,} lists.")
        return array if (array := np.array(ids)).dtype.kind in "iu" else as_texts(ids)


def wanted_views(predictor: Predictor) -> dict[str, WantedView]:
    """The models' inputs, by key."""
    labels, conversions = predictor.training_labels, predictor.conversions
    return {
        key: WantedView(each.view, each.terms, labels.get(key), key in conversions)
        for key, each in predictor.inputs.items()
    }


def _unseen(nodes: NewNodes) -> NDArray[np.int64]:
    each = (edges.sign() @ (nodes.rows[kind] == UNSEEN) for kind, edges in nodes.undirected.items())
    return np.asarray(sum(each), np.int64)
