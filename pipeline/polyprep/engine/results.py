"""What `precompute` returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from polyprep.core.files import Location
from polyprep.core.times import format_time
from polyprep.engine.plan import Plan
from polyprep.store.blueprint import REVERSE
from polyprep.store.contents import GRAPH, Contents
from polyprep.store.matrix_shape import matrix_shapes
from polyprep.views.operators.catalog import operators_for


@dataclass(frozen=True)
class StageResult:
    """One stage of a precompute: its units, and how many of those were done already."""

    name: str
    units: int
    reused: int
    seconds: float  # views that were made together share their time equally


@dataclass(frozen=True, kw_only=True)
class PrecomputeResult:
    """What `precompute` made. It can be passed wherever a store's path is wanted."""

    store: str
    nodes: int  # of all types
    edges: int  # as the input has them
    entries: int  # of the undirected graph. After a dry run, an upper bound
    channels: int  # of the default view, as is `order`
    order: int
    rows: int
    seconds: float = 0.0
    stages: list[StageResult]
    notes: list[str]
    plan: Plan | None  # None when nothing was left to do
    dry_run: bool = False
    views: list[str]
    precision: str
    relations: dict[str, int]  # each one's input edges
    directed: bool  # whether any relation keeps its direction
    dated: bool  # whether each row has a time of its own

    def __fspath__(self) -> str:
        return self.store


def result_of(
    root: Location,
    contents: Contents,
    made: Mapping[str, int],
    seconds: Mapping[str, float],
    plan: Plan | None,
) -> PrecomputeResult:
    """`made` counts this command's units by stage. `seconds` goes by the stages' titles."""
    seconds, units = dict(seconds), contents.units
    names = [name for name, view in contents.views.items() if made.get(view.stage)]
    for operator in operators_for(contents, names):
        if len(operator.names) > 1 and operator.title == operator.first.stage:
            continue  # each was timed by itself
        each = seconds.get(operator.title, 0.0) / len(operator.names)
        seconds |= {view.stage: each for view in operator.views.values()}
    stages = [
        StageResult(s, units[s], max(units[s] - made.get(s, 0), 0), seconds.get(s, 0.0))
        for s in contents.paths
    ]
    default = contents.views[contents.default_view]
    return PrecomputeResult(
        store=root.url,
        nodes=contents.nodes,
        edges=contents.edges,
        entries=_entries(contents),
        channels=default.channels,
        order=default.terms - 1,
        rows=contents.rows,
        stages=stages,
        notes=[*contents.notes, *_notes(contents)],
        plan=plan,
        views=list(contents.views),
        precision=contents.precision,
        relations={name: relation.edges for name, relation in contents.relations.items()},
        directed=any(step.startswith(REVERSE) for step in contents.steps),
        dated=contents.has_dated_rows,
    )


def _notes(contents: Contents) -> Iterator[str]:
    if contents.label_info is not None and not contents.splits:
        how = "a seeded, stratified 60/20/20 split"
        if contents.has_dated_rows:
            how = "a 60/20/20 split, by time if the times differ"
        yield f"No splits were given, so training uses {how}."
    if contents.has_dated_rows:
        yield "The rows are dated: each one's views hold only what came before its time."
    elif contents.as_of is not None:
        yield f"Histories are as of {format_time(contents.as_of, contents.time_unit)}."
    if contents.has_label_views:
        yield "The label views hold the first split's training labels, and no others."


def _entries(contents: Contents) -> int:
    """Those of the undirected graph, or of all the matrices where no view needs that one."""
    each = {
        stage: shape.entries for stage, shape in matrix_shapes(contents).items()
    } | contents.entries
    return each.get(GRAPH, sum(each.values()))
