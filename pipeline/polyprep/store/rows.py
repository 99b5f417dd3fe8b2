"""Rows: what views are wanted for. Each is a node, or several, and perhaps a time."""

from typing import NamedTuple

import numpy as np

from polyprep.core.arrays import Floats, Positions
from polyprep.store.contents import NODES
from polyprep.store.folder import StoreFolder


class Rows(NamedTuple):
    nodes: Positions  # (rows, ends), each a position among the nodes of its end's type
    times: Floats | None = None  # a row sees only what came strictly before its time
    places: Positions | None = None  # each one's row in the user's label table


def stored_rows(store: StoreFolder, wanted: slice | Positions = slice(None)) -> Rows:
    """Some of the rows at which `store` holds its views."""
    contents = store.contents
    if contents.row_table is None:
        if (index := store.index()) is not None:
            return Rows(index.read(wanted)[:, None])
        nodes = np.arange(*wanted.indices(contents.rows)) if isinstance(wanted, slice) else wanted
        return Rows(nodes[:, None])
    nodes, places = (store.array(NODES, name).read(wanted) for name in ("ends", "places"))
    times = store.array(NODES, "times").read(wanted) if contents.has_times else None
    return Rows(nodes, times, places)
