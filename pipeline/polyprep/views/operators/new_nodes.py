"""What an operator's rule for new nodes is given: those nodes, their edges, and tables of the rest.

`polyprep.apply.scoring` supplies all of it when `score_new` is called. scipy and the table readers
are imported only then, since every precompute loads this module.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Positions
from polyprep.store.blueprint import REVERSE, PathStep
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.rows import Rows
from polyprep.store.views import View

if TYPE_CHECKING:
    from polyprep.views.signals.labels import TrainingLabels

Edges = Any  # a CSR array of weights, as (new nodes, their neighbours)
EdgeRow = dict[str, Any]  # the columns that came with an edge, named as `columns.key` spells them
UNSEEN = -1  # the row of a neighbour that the store never saw
_PIECE_VALUES = 2**21


class Table(Protocol):
    """Some values for each known node of one type."""

    row_shape: tuple[int, ...]

    def read(self, rows: Positions) -> NDArray[Any]:
        """Any rows, in the order given. An `UNSEEN` one is zeros."""


class WantedView(NamedTuple):
    """A view that a run's models read."""

    view: View
    terms: int
    training: "TrainingLabels | None"  # the labels that it was made of, if not the store's own
    is_converted: bool  # whether the run turns it into the training store's vectors


class KnownNodes(Protocol):
    """Hands out tables, which are built after every rule has asked for its own."""

    store: StoreFolder

    def view(
        self,
        wanted: WantedView,
        node_type: str,
        steps: int | None = None,
        after: Callable[[NDArray[Any]], NDArray[Any]] | None = None,
    ) -> Table:
        """A view, or its first `steps`, at the nodes of any type. `after` alters its values."""

    def degrees(self, step: str | None, node_type: str) -> Table:
        """The total weight that each node receives along `step`, or in the undirected graph."""

    def table(
        self,
        owners: list[str],
        about: object,
        node_type: str,
        like: NDArray[Any],
        source: Callable[[slice], NDArray[Any]],
    ) -> Table:
        """The rows of `source`, each shaped `like` this array.

        It is out of date once any of the stages or signals `owners` changes, and `about` tells it
        apart from their other tables.
        """

    def positions(self, rows: slice, node_type: str) -> Positions:
        """Where a table's `rows` are among the nodes of their type."""


@dataclass(frozen=True)
class NewNodes:
    """Nodes of the labelled type that join the graph, each as if it were the only one.

    Each matrix of edges has a column for each of the `rows` of its neighbours' type.
    """

    count: int
    ids: NDArray[Any] | None
    given: dict[str, Floats]  # by kind of signal, the values that came with them, transformed
    rows: dict[str, Positions]  # by node type, the neighbours' rows in its tables
    neighbor_ids: dict[str, NDArray[Any]]
    undirected: dict[str, Edges]  # by node type
    by_step: dict[PathStep, Edges]  # the neighbours that send along each step to the target
    # Each step's edges as given, with repeats: their new nodes, ascending, and their rows.
    edge_rows: dict[PathStep, tuple[Positions, list[EdgeRow]]]
    # A rule that makes up what an edge lacks counts those edges here, for the result to show.
    filled_edges: dict[PathStep, Positions] = field(default_factory=dict)

    @property
    def degrees(self) -> Floats:
        """Each one's total weight in the undirected graph, without a self loop."""
        return np.asarray(np.sum([e.sum(axis=1) for e in self.undirected.values()], axis=0))

    def part(self, nodes: slice) -> "NewNodes":
        used = {kind: np.unique(edges[nodes].indices) for kind, edges in self.undirected.items()}
        edge_rows = {}
        for step, (owners, rows) in self.edge_rows.items():
            span = slice(*owners.searchsorted([nodes.start, nodes.stop]))
            edge_rows[step] = owners[span] - nodes.start, rows[span]
        return NewNodes(
            len(range(self.count)[nodes]),
            None if self.ids is None else self.ids[nodes],
            {kind: values[nodes] for kind, values in self.given.items()},
            {kind: rows[used[kind]] for kind, rows in self.rows.items()},
            {kind: ids[used[kind]] for kind, ids in self.neighbor_ids.items()},
            {kind: edges[nodes][:, used[kind]] for kind, edges in self.undirected.items()},
            {step: edges[nodes][:, used[step.sender]] for step, edges in self.by_step.items()},
            edge_rows,
        )


class NewRows(NamedTuple):
    """Rows of a label table that the store does not have. Their nodes may be `UNSEEN`."""

    rows: Rows
    ids: list[NDArray[np.object_]]  # for each end
    own_columns: Floats  # the --row-columns, encoded
    features: Floats | None = None  # of each row's one node, transformed, if the rows bring them


# Each gives (nodes or rows, terms, channels), as models read the view.
NewNodeRule = Callable[[NewNodes], Floats]
NewRowRule = Callable[[NewRows], Floats]


def reweighted(edges: Edges, weights: Floats) -> Edges:
    """The same edges, with `weights` in the order of `edges.data`."""
    from scipy import sparse

    return sparse.csr_array((weights, edges.indices, edges.indptr), shape=edges.shape)


def edge_nodes(edges: Edges) -> Positions:
    """Each edge's new node, in the order of `edges.data`."""
    return np.repeat(np.arange(edges.shape[0]), np.diff(edges.indptr))


def at_edges(weights: Edges, edges: Edges) -> Floats:
    """The entries of `weights` at the places of `edges`, in the order of `edges.data`."""
    return np.asarray(weights[edge_nodes(edges), edges.indices] if edges.nnz else np.zeros(0))


def pieces(count: int, table: Table) -> Iterator[slice]:
    """`count` rows of `table`, in pieces that are small enough to read: a hub has many."""
    step = max(1, _PIECE_VALUES // math.prod(table.row_shape))
    return (slice(start, start + step) for start in range(0, count, step))


def summed(edges: Edges, rows: Positions, table: Table) -> Floats:
    """`edges` times the table's `rows`."""
    total, used = np.zeros((edges.shape[0], *table.row_shape)), np.unique(edges.indices)
    for piece in (used[part] for part in pieces(len(used), table)):
        values = table.read(rows[piece]).reshape(len(piece), -1).astype(float)
        total += (edges[:, piece] @ values).reshape(total.shape)
    return total


def steps_to_target(contents: Contents) -> list[PathStep]:
    return [step for step in contents.steps.values() if step.receiver == contents.target]


def reverse(contents: Contents, step: PathStep) -> PathStep:
    return contents.steps.get(REVERSE + step.name) or contents.steps[step.relation]


def has_loops(contents: Contents, step: PathStep) -> bool:
    return contents.self_loops and step.sender == step.receiver


def is_blank(cell: object) -> bool:
    """Whether it is None, NaN, one of pandas' missing values, or empty text."""
    return not cell if isinstance(cell, str) else str(cell) in ("None", "nan", "<NA>", "NaT")


def read_times(cells: list[Any], contents: Contents, part: str) -> Floats:
    """Times, read as those of this `part` of the store's input were. A blank is NaN."""
    from polyprep.inputs.encoding.rows import named_table
    from polyprep.inputs.tables.table import Cells
    from polyprep.inputs.tables.times import TimeReader

    table = named_table({"time": [None if is_blank(cell) else cell for cell in cells]})
    assert table is not None
    date_format = contents.reading.get("date_format") if contents.time_unit == "date" else "%s"
    order: Any = contents.inferred.get(f"date order of {part}")
    reader = TimeReader(order, str(date_format) if date_format else None)
    return np.concatenate([reader.read(Cells(v, table, 0, rows)) for rows, (v,) in table.read([0])])
