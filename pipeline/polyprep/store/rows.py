"""Rows: what views are wanted for. Each is a node, or several, and perhaps a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats
from polyprep.store.contents import NODES
from polyprep.store.folder import StoreFolder


class Rows(NamedTuple):
    nodes: NDArray[np.int64]  # (rows, ends), each a position among the nodes of its end's type
    times: Floats | None = None  # a row sees only what came strictly before its time
    places: NDArray[np.int64] | None = None  # each one's row in the user's label table


def stored_rows(stages: StoreFolder, wanted: slice | NDArray[np.int64] = slice(None)) -> Rows:
    """Some of the rows at which `stages` holds its views."""
    contents = stages.contents
    if contents.row_table is None:
        if (index := stages.index()) is not None:
            return Rows(index.read(wanted)[:, None])
        nodes = np.arange(*wanted.indices(contents.rows)) if isinstance(wanted, slice) else wanted
        return Rows(nodes[:, None])
    nodes, places = (stages.array(NODES, name).read(wanted) for name in ("ends", "places"))
    times = stages.array(NODES, "times").read(wanted) if contents.has_times else None
    return Rows(nodes, times, places)
