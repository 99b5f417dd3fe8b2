"""The edges from new nodes to known ones, as `score_new` is given them."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from polyprep.apply.scoring.index import Id, Ids, as_list, as_texts, is_single
from polyprep.core.arrays import Floats, Positions
from polyprep.core.errors import InputError
from polyprep.inputs.encoding.rows import named_table
from polyprep.inputs.ids.links import linked_values
from polyprep.inputs.tables.columns import key
from polyprep.store.blueprint import PathStep
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.views.operators.new_nodes import (
    UNSEEN,
    EdgeRow,
    Edges,
    NewNodes,
    is_blank,
    steps_to_target,
)

# For each new node: its neighbours' ids, or their weights by id, or its edges as dicts with an id.
NeighborLists = Iterable[Ids | Mapping[Id, float] | Iterable[Mapping[str, Any]]]
Neighbors = NeighborLists | Mapping[str, NeighborLists]  # or such lists for each step
FindRows = Callable[[str, NDArray[np.object_]], Positions]  # by node type and ids
_WEIGHT = "_weight"  # no column's key has an underscore


def with_links(features: Any, given: Neighbors | None, contents: Contents) -> Neighbors:
    """`given`, and for each link that it leaves out, the values in the new nodes' own columns."""
    steps = [s for s in steps_to_target(contents) if contents.relations[s.relation].is_link]
    if steps and (given is None or isinstance(given, Mapping)):
        table, named = named_table(features), dict(given or {})
        for step in steps:
            if table is not None and step.name not in named:
                named[step.name] = linked_values(table, step.relation, contents.inferred)
        given = named or None
    if given is None:
        raise InputError("Give `neighbors`: a list of ids for each new node, even an empty one.")
    return given


def read_neighbors(
    given: Neighbors, store: StoreFolder, find: FindRows, needs_steps: bool
) -> NewNodes:
    """`given` has a list of ids for each new node, or such lists for each step of the graph.

    `needs_steps` says that the run can tell the steps apart.
    """
    contents = store.contents
    lists = _by_step(given, contents, needs_steps)
    found = NewNodes(_count(lists), None, {}, {}, {}, {}, {}, {})
    for kind in dict.fromkeys(step.sender for step in steps_to_target(contents)):
        steps = [step for step in steps_to_target(contents) if step.sender == kind]
        edges = {step: _step_edges(lists.get(step, []), step, store) for step in steps}
        nodes = np.concatenate([own for own, _ in edges.values()])
        rows = [row for _, own in edges.values() for row in own]
        weights = _checked([row.get(_WEIGHT, 1) for row in rows])
        ids = as_texts([row["id"] for row in rows])
        found.neighbor_ids[kind], found.rows[kind], columns = _distinct(ids, partial(find, kind))
        shape, adds = (found.count, len(found.rows[kind])), contents.duplicates == "sum"
        found.undirected[kind], start = _merged(nodes, columns, weights, shape, adds), 0
        for step, (own, _) in edges.items():
            span = slice(start, start := start + len(own))
            found.by_step[step] = _merged(own, columns[span], weights[span], shape, adds)
        found.edge_rows.update(edges)
    return found


def _count(lists: dict[PathStep, list[Any]]) -> int:
    """How many new nodes there are."""
    if len(counts := {len(each) for each in lists.values()}) != 1:
        raise InputError("Every step of `neighbors` needs one list of ids for each new node.")
    if counts == {0}:
        raise InputError("`neighbors` is empty. Give a list for each new node, even an empty one.")
    return counts.pop()


def _distinct(
    ids: NDArray[np.object_], find: Callable[[NDArray[np.object_]], Positions]
) -> tuple[NDArray[np.object_], Positions, Positions]:
    """The distinct neighbours' ids and rows, and which of them each of `ids` is."""
    spellings, which = np.unique(ids, return_inverse=True)
    # Two spellings may name one row. Unseen neighbours are told apart by their ids.
    rows = find(spellings)
    places = np.where(rows == UNSEEN, -1 - np.arange(len(rows)), rows)
    _, firsts, same = np.unique(places, return_index=True, return_inverse=True)
    return spellings[firsts], rows[firsts], same[which]


def _step_edges(
    lists: list[Any], step: PathStep, store: StoreFolder
) -> tuple[Positions, list[EdgeRow]]:
    """Each edge's new node and its columns. A blank id joins its node to nothing."""
    by_node = [[row for row in _edge_rows(each) if not is_blank(row["id"])] for each in lists]
    rows = list(chain(*by_node))
    if store.contents.is_weighted(step.name):
        weight = key(str(store.contents.reading.get("weight_column", "weight")))
        for row in rows:
            if given := [row[name] for name in (_WEIGHT, weight, "weight") if name in row]:
                row[_WEIGHT] = row[weight] = given[0]
    elif any(row.get(_WEIGHT, 1) != 1 for row in rows):
        raise InputError(
            f"{store.path} has no edge weights on {step.relation}. Give `neighbors` as lists of "
            "ids."
        )
    return np.repeat(np.arange(len(by_node)), list(map(len, by_node))), rows


def _edge_rows(given: Any) -> list[EdgeRow]:
    """One new node's edges along one step, in whichever form they came."""
    if isinstance(given, Mapping):
        return [{"id": name, _WEIGHT: weight} for name, weight in given.items()]
    rows = [
        {key(name): cell for name, cell in each.items()}
        if isinstance(each, Mapping)
        else {"id": each}
        for each in as_list(given)
    ]
    if not all("id" in row for row in rows):
        raise InputError("An edge that is given as a dict needs the neighbour's 'id'.")
    return rows


def _merged(
    nodes: Positions, columns: Positions, weights: Floats, shape: tuple[int, int], adds: bool
) -> Edges:
    """Repeats count as they do in the store."""
    distinct, which = np.unique(nodes * shape[1] + columns, return_inverse=True)
    totals = np.zeros(len(distinct))
    (np.add if adds else np.maximum).at(totals, which, weights)
    places = np.divmod(distinct[totals > 0], max(shape[1], 1))
    return sparse.csr_array((totals[totals > 0], places), shape=shape)


def _by_step(given: Any, contents: Contents, needs_steps: bool) -> dict[PathStep, list[Any]]:
    own = {step.name: step for step in steps_to_target(contents)}
    if not isinstance(given, Mapping):
        if len(own) > 1 and (needs_steps or len(contents.node_types) > 1):
            raise InputError(
                f"The run tells apart the steps {', '.join(own)}, so give `neighbors` as a dict, "
                f"such as {{{next(iter(own))!r}: [[...], ...]}}. A relation's name lists the nodes "
                "with an edge to a new node, and after ~ those that it has an edge to."
            )
        given = {next(iter(own)): given}
    if unknown := [name for name in given if name not in own]:
        raise InputError(
            f"`neighbors` has the step {unknown[0]!r}, and the steps are {', '.join(own)}."
        )
    lists = {own[name]: as_list(each) for name, each in given.items()}
    if any(map(is_single, chain(*lists.values()))):
        raise InputError("`neighbors` needs a list of ids for each new node: [[a, b], [c]].")
    return lists


def _checked(weights: list[Any]) -> Floats:
    try:
        values = np.array(weights, float)
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if values.ndim != 1 or not (np.isfinite(values) & (values >= 0)).all():
        raise InputError("The weights in `neighbors` must be numbers, and none negative.")
    return values
