"""`status`: what a store holds, and what is left to do. It takes no lock."""

import os
from dataclasses import dataclass
from typing import Literal

from polyprep.core.files import Location
from polyprep.engine.folders import is_blank
from polyprep.store.contents import GRAPH, stage_kind
from polyprep.store.folder import StoreFolder
from polyprep.store.lease import active_holder
from polyprep.store.manifest import Manifest
from polyprep.store.markers import COMPLETE, Markers

State = Literal["complete", "running", "interrupted", "damaged", "empty"]


@dataclass(frozen=True)
class StageStatus:
    """How many of a stage's units are done, and its size on disk."""

    name: str
    units: int
    done: int
    finished: bool
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Status:
    """What `status` found. `channels` and `order` are those of the default view."""

    store: str
    state: State
    readable: bool  # also true while an earlier result is being replaced
    cleaned: bool
    holder: str | None
    nodes: int = 0
    channels: int = 0
    order: int = 0
    rows: int = 0
    basis: str | None = None
    stages: tuple[StageStatus, ...] = ()
    views: tuple[str, ...] = ()


def status(store: str | os.PathLike[str]) -> Status:
    """Say what a store holds, and how much of its precompute is done, even while that runs.

    It looks only at the files' sizes. `verify` reads them.

    Args:
        store: The store's folder or URL.

    Example:
        >>> polyprep.status("stores/cora.zarr").state
        'complete'
    """
    root = Location.of(store)
    manifest = Manifest() if root.exists() and is_blank(root) else Manifest.read(root)
    holder, contents = active_holder(root), manifest.latest
    cleaned = manifest.cleaned and manifest.pending is None
    readable = manifest.current is not None and all(
        map(StoreFolder(root, manifest.current).is_finished, manifest.current.read_stages)
    )
    state: State = "running" if holder else "empty"
    if contents is None:
        return Status(store=root.url, state=state, readable=False, cleaned=False, holder=holder)
    names = contents.read_stages if cleaned else contents.paths
    default = contents.views[contents.default_view]
    stages = tuple(_stage(StoreFolder(root, contents), name, manifest.work) for name in names)
    if manifest.pending is not None:
        state = "running" if holder else "interrupted"
    else:
        state = "complete" if all(stage.finished for stage in stages) else "damaged"
    return Status(
        store=root.url,
        state=state,
        readable=readable,
        cleaned=cleaned,
        holder=holder,
        nodes=contents.nodes,
        channels=default.channels,
        order=default.terms - 1,
        rows=contents.rows,
        basis=contents.basis,
        stages=stages,
        views=tuple(contents.views),
    )


def _stage(store: StoreFolder, name: str, work: str | None) -> StageStatus:
    markers, units = store.markers(name), store.contents.units[name]
    finished = markers.finished() is not None
    done = units if finished else len(set(markers.done()) - {COMPLETE})
    if stage_kind(name) == GRAPH and not finished:
        # The sorted runs, and then the merged ranges, are deleted once they have been used.
        runs = units // 3
        if markers.names():
            done += 2 * runs
        elif work is not None:
            sort = Location(work) / "sort" / markers.folder.name
            merged = len(Markers(sort / "merge").done())
            done += runs + merged if merged else len(Markers(sort / "runs").done())
    return StageStatus(name, units, min(done, units), finished, markers.folder.size())
