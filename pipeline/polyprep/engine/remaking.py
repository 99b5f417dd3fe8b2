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
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import Progress
from polyprep.core.files import Location, fingerprint
from polyprep.core.outputs import require_disk
from polyprep.engine.engine import Engine
from polyprep.engine.execution.cluster import open_cluster
from polyprep.engine.folders import Folders, keep_only
from polyprep.engine.plan import Needs
from polyprep.nn.bases import find_basis
from polyprep.settings.resources import Resources
from polyprep.store.arrays import StoredArray
from polyprep.store.contents import Contents, ViewRecord
from polyprep.store.grids import SPAN_ROWS, view_grid
from polyprep.store.lease import hold
from polyprep.store.manifest import Manifest
from polyprep.store.polynomials import Floats
from polyprep.store.reader import Store
from polyprep.store.stages import StoredStages
from polyprep.store.views import SpectralView, View
from polyprep.views.operators.catalog import work_for
from polyprep.views.operators.labels import LabelWork
from polyprep.views.operators.path_views import with_path_view
from polyprep.views.operators.paths import MAX, MEAN
from polyprep.views.operators.spectral import SpectralWork
from polyprep.views.operators.work import ViewSpec, Work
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
    folders, nodes = Folders(home, resources.scratch), _digest(positions)
    names = {each: fingerprint(each.record.fingerprint, nodes) for each in wanted}
    with hold(home) as lease:
        with open_cluster(resources, lease, progress) as cluster:
            engine = Engine(cluster, folders, resources, progress)
            keep_only(folder := engine.shared / _FOLDER, names.values())
            places = {each: folder / name for each, name in names.items()}
            groups = [_Group(each, positions, places) for each in _together(wanted)]
            _require_room(groups, folder)
            for group in groups:
                group.make(engine, folder / "index")
            cluster.everywhere(keep_only, folders.scratch, [_FOLDER])
        made = {each: group.view(each) for group in groups for each in group.wanted}
        yield [made[each] for each in wanted]
        engine.shared.remove()


@dataclass(frozen=True)
class _StagesAt(StoredStages):
    """A store's stages, as if it had kept other nodes."""

    kept: StoredArray | None = None

    def index(self) -> StoredArray | None:
        return self.kept


class _Group:
    """Views that are made together, so that their paths share prefixes."""

    def __init__(
        self, wanted: list[Remake], positions: Positions, places: dict[Remake, Location]
    ) -> None:
        self.wanted, self._first = wanted, (first := wanted[0])
        contents = first.view.contents
        kind = contents.node_types[first.node_type]
        self._positions = positions if first.node_type == contents.target else None
        if first.view.is_spectral and kind.first:  # it counts the nodes of all types
            self._positions = np.arange(kind.first, kind.first + kind.nodes)
        rows = kind.nodes if self._positions is None else len(self._positions)
        elsewhere = {each.record.stage: places[each] for each in wanted}
        self._stages = _StagesAt(first.view.root, _holding(contents, wanted, rows), elsewhere)
        self.work = list(map(self._completed, self._work()))

    def make(self, engine: Engine, index: Location) -> None:
        stages, view = replace(self._stages, kept=self._write_index(index)), self._first.view
        resident = psutil.Process().memory_info().rss if engine.resources.scheduler is None else 0
        sizes = {name: work.stored_bytes(name) for work in self.work for name in work.names}
        given = {}
        if isinstance(view, SpectralView) and (view.frozen or not find_basis(view.basis).adaptive):
            given[view.name] = view.recurrence[:, : self._first.terms]
        engine.make_views(Needs({}, self.work, sizes, resident), stages, given, None)

    def view(self, wanted: Remake) -> View:
        return type(wanted.view)(self._stages, wanted.name)

    def _work(self) -> list[Work]:
        contents = self._stages.contents
        return work_for(contents, contents.views, "cpu")

    def _completed(self, work: Work) -> Work:
        if isinstance(work, SpectralWork):
            return replace(work, filters=self._first.filters)
        return replace(work, training=self._first.training) if isinstance(work, LabelWork) else work

    def _write_index(self, location: Location) -> StoredArray | None:
        if (positions := self._positions) is None:
            return None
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


def _require_room(groups: list[_Group], folder: Location) -> None:
    if folder.is_local:
        every = (work.stored_bytes(name) for g in groups for work in g.work for name in work.names)
        job, way_out = "Making the views at other nodes", "Point --scratch at a larger disk."
        require_disk(Path(folder.url), sum(every) - folder.size(), job, way_out)


def _digest(values: NDArray[np.generic] | None) -> str | None:
    return None if values is None else hashlib.sha256(values.tobytes()).hexdigest()
