"""Nodes that no edge names, where that is a sign that the files' ids do not match."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from polyprep.inputs.ids.index import NodeIndex
from polyprep.inputs.source import Relation, Source


def first_id_doubts(nodes: Mapping[str, NodeIndex], tables: Sequence[Relation]) -> Iterator[str]:
    """`tables` are the relations that were read from tables."""
    for name, known in nodes.items():
        files = [edges for edges in tables if name in (edges.source, edges.target)]
        is_assumed = known.may_count_from_one and bool(files)
        if is_assumed and not any((ends == 0).any() for ends in edge_ends(files, name)):
            yield (
                f"{files[0].edges.name} never names node 0 of {known.name}. If its ids count "
                "from 1, pass --first-id 1. If they count from 0, say so with --first-id 0."
            )


def spelling_doubts(source: Source) -> Iterator[str]:
    """A warning if most labelled nodes have no edge."""
    if source.labels is None:
        return
    count = source.nodes if source.rows is None else source.rows.count
    labelled = source.labels.are_known(count)
    alone = np.zeros(source.nodes, bool)
    alone[labelled if source.rows is None else source.rows.nodes()[labelled, 0]] = True
    total = int(alone.sum())
    for ends in edge_ends(source.relations, source.target.name):
        alone[ends] = False
        if 2 * np.count_nonzero(alone) <= total:
            return
    if total:
        yield (
            f"{alone.sum():,} of the {total:,} labelled nodes have no edge, and so nothing to "
            f"learn from. Check that {source.labels.name} spells its ids as the edges do."
        )


def edge_ends(relations: Sequence[Relation], node_type: str) -> Iterator[NDArray[np.integer]]:
    """The ends of that type, in batches."""
    for relation in relations:
        types = relation.source, relation.target
        if ends := [end for end, name in enumerate(types) if name == node_type]:
            for batch in relation.edges.batches(0, relation.edges.count):
                yield from ((batch.sources, batch.targets)[end] for end in ends)
