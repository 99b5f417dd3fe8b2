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

from polyprep.core.arrays import Floats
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
from polyprep.store.grids import SPAN_ROWS, view_grid
from polyprep.store.manifest import Manifest
from polyprep.store.records import ViewRecord
from polyprep.store.views import View
from polyprep.views.operators.catalog import OPERATORS
from polyprep.views.operators.operator import Operator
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
    positions: Positions,
    home: Location,
    resources: Resources,
    progress: Progress,
) -> Iterator[list[View]]:
    """The `wanted` views, at these `positions` of the target type, and at all nodes of others.

    They lie in the work folder of `home`, which may be the store, and are deleted when the block
    ends normally. After an error or a kill, the same call carries on.
    """
    _require_inputs(store, home)
    nodes = _digest(positions)
    names = {each: fingerprint(each.record.fingerprint, nodes) for each in wanted}
    with engine_at(home, resources, progress) as engine:
        keep_only(folder := engine.shared / _FOLDER, names.values())
        places = {each: folder / name for each, name in names.items()}
        made: dict[Remake, View] = {}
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
    if start := first.operator.first_node(view.contents, first.node_type):
        positions = np.arange(start, start + kind.nodes)
    stages = StoreFolder(
        view.root,
        _holding(view.contents, wanted, kind.nodes if positions is None else len(positions)),
        elsewhere={each.record.stage: places[each] for each in wanted},
        other_nodes="all" if positions is None else _saved(positions, index),
    )
    given = stages.contents.recurrences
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
        signal, formula = each.view.contents.signals[each.view.signal], str(each.record.parameters)
        key = each.view.signal, signal.fingerprint, each.operator, formula, each.node_type
        groups[key].append(each)
    return groups.values()


def _holding(contents: Contents, wanted: list[Remake], rows: int) -> Contents:
    """`contents` with only the `wanted` views, at this many rows."""
    first = wanted[0]
    grid = view_grid(rows, contents.grids[first.view.stage]["group_channels"])
    stages = [each.record.stage for each in wanted]
    units = math.ceil(first.record.channels / grid["group_channels"])
    return replace(
        contents,
        rows=rows,
        views={each.name: each.record for each in wanted},
        grids=contents.grids | dict.fromkeys(stages, grid),
        units=contents.units | dict.fromkeys(stages, units),
    )


def _require_inputs(store: StoreFolder, home: Location) -> None:
    if home == store.root and Manifest.read(home).pending is not None:
        raise InputError(
            f"{home} has an unfinished precompute, whose temporary files this would replace. "
            "Finish it first, or run the command that made the present contents, with --overwrite."
        )
    require_graph(store)


def require_graph(store: StoreFolder) -> None:
    if Manifest.read(store.root).cleaned:
        raise InputError(
            f"This needs the graph, and {store.path} has been cleaned. Run the precompute "
            "command that made it, with --overwrite, to bring the graph back."
        )


def _digest(values: NDArray[np.generic] | None) -> str | None:
    return None if values is None else hashlib.sha256(values.tobytes()).hexdigest()
