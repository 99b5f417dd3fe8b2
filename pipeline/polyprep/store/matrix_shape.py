"""Which edges make up one of a store's matrices, and how its sort is cut into runs."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from polyprep.core.files import fingerprint
from polyprep.store.blueprint import REVERSE
from polyprep.store.contents import Contents
from polyprep.store.grids import Grid, graph_grid


class Placement(NamedTuple):
    """How one relation's edges enter a matrix. Pairs are for its sources, then its targets."""

    relation: str
    edges: int
    counts: tuple[int, int]  # how many nodes there are
    firsts: tuple[int, int]  # where they start in the matrix
    directions: tuple[bool, bool]  # whether targets receive, and whether sources do
    drops_loops: bool


@dataclass(frozen=True)
class MatrixShape:
    placements: tuple[Placement, ...]
    rows: int
    columns: int
    loops: int  # self loops to add
    weighted: bool
    adds_repeats: bool
    grid: Grid

    @classmethod
    def of(cls, contents: Contents, step: str | None) -> "MatrixShape":
        """The matrix of a step, or for None the undirected graph of all types and relations."""
        types, placements = contents.node_types, []
        for name in contents.relations if step is None else [contents.steps[step].relation]:
            relation = contents.relations[name]
            source, target = types[relation.source], types[relation.target]
            firsts, directions = (source.first, target.first), (True, True)
            if step is not None:
                backwards = step.startswith(REVERSE)
                firsts, directions = (0, 0), (not backwards, backwards or not relation.directed)
            counts, same = (source.nodes, target.nodes), relation.source == relation.target
            placements.append(Placement(name, relation.edges, counts, firsts, directions, same))
        if step is None:
            rows, columns, square = contents.nodes, contents.nodes, True
        else:
            _, _, sender, receiver = contents.steps[step]
            rows, columns, square = types[receiver].nodes, types[sender].nodes, sender == receiver
        loops, weighted = rows * (square and contents.self_loops), contents.is_weighted(step)
        adds = contents.duplicates == "sum"
        shape = cls(tuple(placements), rows, columns, loops, weighted, adds, {})
        recorded = contents.grids.get(contents.graph_stage(step))
        return replace(shape, grid=recorded or graph_grid(rows, shape.entries, weighted))

    @property
    def edges(self) -> int:
        return sum(placement.edges for placement in self.placements)

    @property
    def entries(self) -> int:
        """An upper bound: repeats are found only by sorting."""
        return self.loops + sum(each.edges * sum(each.directions) for each in self.placements)

    @cached_property
    def edge_runs(self) -> list[tuple[Placement, range]]:
        """The edges that each run sorts."""
        size = self.grid["run_edges"]
        return [
            (placement, range(first, min(first + size, placement.edges)))
            for placement in self.placements
            for first in range(0, placement.edges, size)
        ]

    @property
    def runs(self) -> int:
        """The edges' runs, then the self loops'. A matrix without either has one empty run."""
        return max(1, len(self.edge_runs) + math.ceil(self.loops / (2 * self.grid["run_edges"])))

    @property
    def units(self) -> int:
        """Runs, merged ranges and ranges of chunks, and then the offsets."""
        return 3 * self.runs + 1


def matrix_shapes(contents: Contents) -> dict[str, MatrixShape]:
    """By stage."""
    steps = {contents.graph_stage(step): step for step in (*contents.steps, None)}
    return {s: MatrixShape.of(contents, step) for s, step in steps.items() if s in contents.paths}


def with_matrix(contents: Contents, step: str | None) -> Contents:
    """`contents` and the stage that sorts the matrix of a step, or for None the whole graph."""
    shape, rules = MatrixShape.of(contents, step), (contents.self_loops, contents.duplicates)
    edges = [contents.relations[each.relation].fingerprint for each in shape.placements]
    if len(edges) == len(contents.node_types) == 1 and all(shape.placements[0].directions):
        state = fingerprint(edges[0], shape.rows, *rules)
    else:
        state = fingerprint(edges, shape.placements, shape.rows, step, *rules)
    return contents.with_stage(contents.graph_stage(step), state, shape.grid, shape.units)
