"""Rows about two nodes that have no times. Nothing then keeps a row's own edge out of its views."""

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Keys
from polyprep.core.errors import InputError
from polyprep.inputs.labels import is_labeled
from polyprep.inputs.source import Source
from polyprep.inputs.streams import EventStream
from polyprep.views.rows.ordering import pair_keys

_NEARLY_ALL = 0.95
_GIVE_TIMES = "Name the time of the edges and of the rows with --time-column"


def refuse_rows_that_see_themselves(
    source: Source, events: dict[str, EventStream], names_columns: bool
) -> None:
    """`names_columns` says that the user has chosen the edges' columns, and so vouches for them."""
    rows, labels = source.rows, source.labels
    if rows is None or labels is None or rows.time_name is not None or len(rows.ends) < 2:
        return
    values = labels.read(rows.count)
    known, types = is_labeled(values), list(rows.ends.values())[:2]
    pairs, values = rows.nodes()[known], values[known, 0]
    for relation in source.relations:
        ends, table = [relation.source, relation.target], events[relation.name]
        ways = [way for way in ((0, 1), (1, 0)) if [types[end] for end in way] == ends]
        if not ways or not len(pairs):
            continue
        is_edge = _are_among(np.stack([pair_keys(*pairs[:, way].T) for way in ways]), table)
        if is_edge.mean() >= _NEARLY_ALL and table.columns and not names_columns:
            raise InputError(
                f"The rows of {rows.name} are edges of {table.name}, and have no times, so each "
                f"would see its own {', '.join(table.columns[:3])}. {_GIVE_TIMES}. Or list in "
                "--edge-columns those that are known before the label, or none."
            )
        shares = [is_edge[values == value].mean() for value in (0, 1) if (values == value).any()]
        if labels.info.task == "binary" and np.ptp(shares) >= _NEARLY_ALL:
            raise InputError(
                f"The label of {rows.name} says whether its two nodes are joined in {table.name}, "
                f"so the views would give it away. {_GIVE_TIMES}, or take the labelled pairs out "
                "of the edges."
            )


def _are_among(keys: Keys, table: EventStream) -> NDArray[np.bool_]:
    """For (ways, rows) keys: whether any way of a row is one of the table's events."""
    distinct, places = np.unique(keys, return_inverse=True)
    found = np.zeros(len(distinct), bool)
    for batch in table.batches(0, table.count):
        edges = pair_keys(batch.sources, batch.targets)
        at = distinct.searchsorted(edges).clip(max=len(distinct) - 1)
        found[at[distinct[at] == edges]] = True
    return np.asarray(found[places].reshape(keys.shape).any(axis=0))
