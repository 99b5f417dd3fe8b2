"""Making a store's views again, at nodes for which it has no rows.

`predict` does that for nodes that were not kept, and `score_new` for a new node's neighbours.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import Progress
from polyprep.core.files import Location, fingerprint
from polyprep.engine.folders import keep_only
from polyprep.engine.job import Job
from polyprep.engine.materialize import engine_at
from polyprep.nn.bases import find_basis
from polyprep.settings.resources import Resources
from polyprep.store.arrays import StoredArray
from polyprep.store.contents import Contents, ViewRecord
from polyprep.store.grids import SPAN_ROWS, view_grid
from polyprep.store.manifest import Manifest
from polyprep.store.polynomials import Floats
from polyprep.store.reader import Store
from polyprep.store.stages import StoredStages
from polyprep.store.views import SpectralView, View
from polyprep.views.operators.path_views import with_path_view
from polyprep.views.operators.paths import MAX, MEAN
from polyprep.views.operators.work import ViewSpec
from polyprep.views.signals.labels import TrainingLabels

_FOLDER = "remade"
Positions = NDArray[np.int64] | None  # ascending, among the nodes of one type. None is all


@dataclass(frozen=True, eq=False)
class Remake:
    """A view to make at nodes of `node_type`."""

    view: View
    node_type: str
    steps: int = 0  # how many of a path view's steps to take
    terms: int = 1  # of a spectral view
    filters: Floats | None = None  # with (S, terms, channels), S sums are kept in place of terms
    training: TrainingLabels | None = None  # for a label view, in place of the store's own

    @cached_property
    def name(self) -> str:
        view = self.view
        is_whole = self.steps == len(view.steps)
        return view.name if is_whole else "/".join([view.signal, *view.steps[: self.steps]])

    @cached_property
    def record(self) -> ViewRecord:
        """Its fingerprint says what is made, whichever view it is the start of."""
        view, contents = self.view, self.view.contents
        if not view.is_spectral:
            operator = MEAN if view.operator == MAX and self.name != view.name else view.operator
            spec = ViewSpec(view.signal, view.steps[: self.steps], operator)
            return with_path_view(contents, self.name, spec, view.dtype).views[self.name]
        state = fingerprint(view.fingerprint, self.node_type, self.terms, _digest(self.filters))
        record = replace(contents.views[view.name], terms=self.terms, fingerprint=state)
        if self.filters is None:
            return record
        return replace(record, terms=len(self.filters), dtype="float32")


@contextmanager
def remade_views(
    store: Store,
    wanted: list[Remake],
    positions: Positions,
    home: Location,
    resources: Resources,
    progress: Progress,
) -> Iterator[list[View]]:
    """The `wanted` views, at these `positions` of the target type, and at all nodes of others.

    They lie in the work folder of `home`, which may be the store, and are deleted when the block
    ends normally. After an error or a kill, the same call carries on.
    """
    _require_inputs(store, wanted, home)
    nodes = _digest(positions)
    names = {each: fingerprint(each.record.fingerprint, nodes) for each in wanted}
    with engine_at(home, resources, progress) as engine:
        keep_only(folder := engine.shared / _FOLDER, names.values())
        places = {each: folder / name for each, name in names.items()}
        made = {}
        for group in _together(wanted):
            job = _job(group, positions, places, folder / "index")
            engine.materialize(job)
            made |= {each: type(each.view)(job.stages, each.name) for each in group}
        engine.cluster.everywhere(keep_only, engine.folders.scratch, [_FOLDER])
        yield [made[each] for each in wanted]
        engine.shared.remove()


def _job(
    wanted: list[Remake], positions: Positions, places: dict[Remake, Location], index: Location
) -> Job:
    """The job for views that are made together, so that their paths share prefixes."""
    first, view = wanted[0], wanted[0].view
    kind = view.contents.node_types[first.node_type]
    if first.node_type != view.contents.target:
        positions = None
    if view.is_spectral and kind.first:  # it counts the nodes of all types
        positions = np.arange(kind.first, kind.first + kind.nodes)
    stages = StoredStages(
        view.root,
        _holding(view.contents, wanted, kind.nodes if positions is None else len(positions)),
        elsewhere={each.record.stage: places[each] for each in wanted},
        other_nodes="all" if positions is None else _saved(positions, index),
    )
    given = {}
    if isinstance(view, SpectralView) and (view.frozen or not find_basis(view.basis).adaptive):
        given[view.name] = view.recurrence[:, : first.terms]
    return Job(stages, recurrences=given, training=first.training, filters=first.filters)


def _saved(positions: NDArray[np.int64], location: Location) -> StoredArray:
    """Tasks read the positions from a file, since large arguments make Dask slow."""
    index = StoredArray(location, positions.shape, (min(len(positions), SPAN_ROWS),), "int64")
    for chunk in range(index.count()):
        index.write_chunk((chunk,), positions[index.span(chunk)], durable=False)
    return index


def _together(wanted: list[Remake]) -> Iterable[list[Remake]]:
    groups: dict[tuple[object, ...], list[Remake]] = defaultdict(list)
    for each in wanted:
        signal = each.view.contents.signals[each.view.signal].fingerprint
        groups[each.view.signal, signal, each.view.is_spectral, each.node_type].append(each)
    return groups.values()


def _holding(contents: Contents, wanted: list[Remake], rows: int) -> Contents:
    """`contents` with only the `wanted` views, at this many rows."""
    first = wanted[0]
    grid = view_grid(rows, contents.grids[first.view.stage]["group_channels"])
    stages = [each.record.stage for each in wanted]
    units = math.ceil(first.view.channels / grid["group_channels"])
    return replace(
        contents,
        rows=rows,
        order=first.terms - 1,
        views={each.name: each.record for each in wanted},
        grids=contents.grids | dict.fromkeys(stages, grid),
        units=contents.units | dict.fromkeys(stages, units),
    )


def _require_inputs(store: Store, wanted: list[Remake], home: Location) -> None:
    if home == store.root and Manifest.read(home).pending is not None:
        raise InputError(
            f"{home} has an unfinished precompute, whose temporary files this would replace. "
            "Finish it first, or run the command that made the present contents, with --overwrite."
        )
    for each in wanted:
        for step in [None] if each.view.is_spectral else each.view.steps or store.contents.steps:
            store.matrix(step)  # refuses a store that has been cleaned


def _digest(values: NDArray[np.generic] | None) -> str | None:
    return None if values is None else hashlib.sha256(values.tobytes()).hexdigest()
