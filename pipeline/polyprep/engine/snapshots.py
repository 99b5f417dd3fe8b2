"""Spectral and path views for the rows of a label table, from snapshots of the graph."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Positions
from polyprep.core.errors import DamagedStoreError
from polyprep.core.files import Location, fingerprint
from polyprep.engine.ingest.batches import BatchCutter
from polyprep.engine.ingest.nodes import survey_nodes
from polyprep.engine.job import Job
from polyprep.engine.request.describing import describe
from polyprep.inputs.source import Relation, Source
from polyprep.inputs.streams import EdgeBatch, EdgeStream, EventStream, Selection
from polyprep.store.arrays import METADATA
from polyprep.store.folder import StoreFolder
from polyprep.store.lease import WORK
from polyprep.store.rows import stored_rows
from polyprep.views.operators.catalog import with_views
from polyprep.views.rows.snapshots import SNAPSHOT, Snapshot, snapshot_of, snapshot_views, snapshots

_INHERITED = "self_loops", "duplicates", "precision", "order", "dtype", "reorthogonalize"


def needs_snapshots(job: Job) -> list[str]:
    """The node types whose snapshot views are unfinished."""
    contents = job.contents

    def is_made(node_type: str) -> bool:
        stages = (contents.views[name].stage for name in snapshot_views(contents, node_type))
        return all(map(job.store.is_finished, stages))

    return [kind for kind in dict.fromkeys(contents.ends.values()) if not is_made(kind)]


def snapshot_jobs(job: Job) -> Iterator[Job]:
    """A job for each snapshot that is needed and not yet made."""
    for node_type in needs_snapshots(job):
        rows, every = stored_rows(job.store), snapshots(job.store, node_type)
        numbers = snapshot_of(rows, every)
        ends = [kind == node_type for kind in job.contents.ends.values()]
        for number, snapshot in enumerate(every):
            if not (snapshot.root / METADATA).exists():
                nodes = np.unique(rows.nodes[numbers == number][:, ends])
                yield _snapshot_job(job, snapshot, node_type, nodes)


def largest_snapshots(job: Job) -> Iterator[tuple[int, Job]]:
    """For planning: how many snapshots each node type needs, and a job that bounds their mean.

    It has the whole graph, and an even share of the most nodes that the rows could name.
    """
    contents = job.contents
    for node_type in needs_snapshots(job):
        view = contents.views[next(iter(snapshot_views(contents, node_type)))]
        count = int(view.parameters["snapshots"]) if contents.has_dated_rows else 1
        named = contents.rows * [*contents.ends.values()].count(node_type)
        nodes = np.arange(min(math.ceil(named / count), contents.node_types[node_type].nodes))
        whole = Snapshot(np.inf, job.store.root / WORK / SNAPSHOT)
        yield count, _snapshot_job(job, whole, node_type, nodes)


def drop_damaged_snapshot(work: Location, error: DamagedStoreError) -> None:
    """A finished snapshot has no input left to mend it from, so it must be made again whole."""
    for name in work.children():
        if name.startswith(SNAPSHOT) and str(work / name) in str(error):
            (work / name).remove()


def _snapshot_job(job: Job, snapshot: Snapshot, node_type: str, nodes: Positions) -> Job:
    whole, parent = job.source, job.contents
    assert whole is not None
    source = Source(
        types=tuple(sorted(whole.types, key=lambda kind: kind.name != node_type)),
        relations=tuple(_before(relation, snapshot.time) for relation in whole.relations),
        selection=_Listed(name="the rows", fingerprint=snapshot.root.name, nodes=nodes),
    )
    contents = describe(
        source,
        survey_nodes(source, only_labeled=False),
        str(parent.reading["transform"]),
        directed=True,
        **{name: getattr(parent, name) for name in (*_INHERITED, "name", "dataset", "reading")},
        basis="optbasis",
        request={},
    )
    signals = {
        n: replace(s, scaling=parent.signals[n].scaling) for n, s in contents.signals.items()
    }
    names = snapshot_views(parent, node_type).values()
    contents = with_views(replace(contents, signals=signals), names)
    return Job(StoreFolder(snapshot.root, contents), source)


def _before(relation: Relation, time: float) -> Relation:
    edges, events = relation.edges, relation.events
    if events is None or not events.dated or time == np.inf:
        return relation
    earlier = _EarlierEdges(
        name=edges.name,
        fingerprint=fingerprint(edges.fingerprint, events.fingerprint, time),
        seekable=False,
        count=int(sum(map(np.count_nonzero, _are_earlier(events, time)))),
        weighted=edges.weighted,
        edges=edges,
        events=events,
        time=time,
    )
    return replace(relation, edges=earlier)


@dataclass(frozen=True, kw_only=True)
class _Listed(Selection):
    nodes: Positions

    def read(self) -> Positions:
        return self.nodes


@dataclass(frozen=True, kw_only=True)
class _EarlierEdges(EdgeStream):
    edges: EdgeStream
    events: EventStream  # the same edges, in the same order
    time: float

    def batches(self, start: int, stop: int) -> Iterator[EdgeBatch]:
        return (EdgeBatch(*part) for part in BatchCutter(self.name, self._all()).take(start, stop))

    def _all(self) -> Iterator[EdgeBatch]:
        edges = BatchCutter(self.name, self.edges.batches(0, self.edges.count))
        for earlier in _are_earlier(self.events, self.time):
            stop = edges.position + len(earlier)
            for sources, targets, weights in edges.take(edges.position, stop):
                own, earlier = np.split(earlier, [len(sources)])
                own_weights = None if weights is None else weights[own]
                yield EdgeBatch(sources[own], targets[own], own_weights)


def _are_earlier(events: EventStream, time: float) -> Iterator[NDArray[np.bool_]]:
    return (times < time for times in events.time_batches())
