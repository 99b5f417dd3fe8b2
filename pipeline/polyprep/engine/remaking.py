"""Making a store's views again, at nodes for which it has no rows.

`predict` does that for nodes that were not kept, and `score_new` for a new node's neighbours.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyprep.core.arrays import Floats, Positions, digest
from polyprep.core.errors import InputError
from polyprep.core.events import Progress
from polyprep.core.files import Location, fingerprint
from polyprep.engine.folders import keep_only
from polyprep.engine.job import Job
from polyprep.engine.materialize import engine_at
from polyprep.settings.resources import Resources
from polyprep.store.arrays import StoredArray
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.grids import SPAN_ROWS
from polyprep.store.manifest import Manifest
from polyprep.store.records import ViewRecord
from polyprep.store.views import View
from polyprep.views.operators.catalog import OPERATORS
from polyprep.views.operators.operator import Operator
from polyprep.views.signals.labels import TrainingLabels

_FOLDER = "remade"


@dataclass(frozen=True, eq=False)
class Remake:
    """A view to make at nodes of `node_type`."""

    view: View
    node_type: str
    steps: int = 0  # how many of a path view's steps to take
    terms: int = 1  # of a spectral view
    filters: Floats | None = None  # with (S, terms, channels), S sums are kept in place of terms
    training: TrainingLabels | None = None  # for a label view, in place of the store's own

    @property
    def operator(self) -> type[Operator]:
        return OPERATORS[self.view.operator]

    @cached_property
    def part(self) -> tuple[str, ViewRecord]:
        """Its name and record. The fingerprint says what is made, whichever view it is part of."""
        return self.operator.part(self.view, self.node_type, self.steps, self.terms, self.filters)

    @property
    def name(self) -> str:
        return self.part[0]

    @property
    def record(self) -> ViewRecord:
        return self.part[1]


@contextmanager
def remade_views(
    store: StoreFolder,
    wanted: list[Remake],
    positions: Positions | None,
    home: Location,
    resources: Resources,
    progress: Progress,
) -> Iterator[list[View]]:
    """The `wanted` views, at these `positions` of the target type, and at all nodes of others.

    The positions ascend, and None is all of them. The views lie in the work folder of `home`, which
    may be the store, and are deleted when the block ends normally. After an error or a kill, the
    same call carries on.
    """
    if home == store.root and Manifest.read(home).pending is not None:
        raise InputError(
            f"{home} has an unfinished precompute, whose temporary files this would replace. "
            "Finish it first, or run the command that made the present contents, with --overwrite."
        )
    store.require_graph()
    nodes = None if positions is None else digest(positions)
    names = {each: fingerprint(each.record.fingerprint, nodes) for each in wanted}
    with engine_at(home, resources, progress) as engine:
        keep_only(folder := engine.shared / _FOLDER, names.values())
        places = {each: folder / name for each, name in names.items()}
        made: dict[Remake, View] = {}
        for group in _together(wanted):
            job = _job(group, positions, places, folder / "index")
            engine.materialize(job)
            made |= {each: job.store.view(each.name) for each in group}
        engine.cluster.everywhere(keep_only, engine.folders.scratch, [_FOLDER])
        yield [made[each] for each in wanted]
        engine.shared.remove()


def _job(
    wanted: list[Remake],
    positions: Positions | None,
    places: dict[Remake, Location],
    index: Location,
) -> Job:
    """The job for views that are made together, so that their paths share prefixes."""
    first, view = wanted[0], wanted[0].view
    kind = view.contents.node_types[first.node_type]
    if first.node_type != view.contents.target:
        positions = None
    if kind.first and not first.operator.tells_steps_apart:  # it numbers all types' nodes as one
        positions = np.arange(kind.first, kind.first + kind.nodes)
    store = StoreFolder(
        view.store.root,
        _with_only(view.contents, wanted, kind.nodes if positions is None else len(positions)),
        elsewhere={each.record.stage: places[each] for each in wanted},
        other_nodes="all" if positions is None else _saved(positions, index),
    )
    given = store.contents.recurrences
    return Job(store, recurrences=given, training=first.training, filters=first.filters)


def _saved(positions: Positions, location: Location) -> StoredArray:
    """Tasks read the positions from a file, since large arguments make Dask slow."""
    index = StoredArray(location, positions.shape, (min(len(positions), SPAN_ROWS),), "int64")
    for chunk in range(index.count()):
        index.write_chunk((chunk,), positions[index.span(chunk)], durable=False)
    return index


def _together(wanted: list[Remake]) -> Iterable[list[Remake]]:
    groups: dict[tuple[object, ...], list[Remake]] = defaultdict(list)
    for each in wanted:
        signal, formula = each.view.contents.signals[each.view.signal], str(each.record.parameters)
        key = each.view.signal, signal.fingerprint, each.operator, formula, each.node_type
        groups[key].append(each)
    return groups.values()


def _with_only(contents: Contents, wanted: list[Remake], rows: int) -> Contents:
    """`contents` with only the `wanted` views, at this many rows."""
    grids, units = dict(contents.grids), dict(contents.units)
    for each in wanted:
        stage, group = each.record.stage, contents.grids[each.view.stage]["group_channels"]
        grids[stage], units[stage] = each.operator.cut(rows, each.record.channels, group)
    views = {each.name: each.record for each in wanted}
    return replace(contents, rows=rows, views=views, grids=grids, units=units)
