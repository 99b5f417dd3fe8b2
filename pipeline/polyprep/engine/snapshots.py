"""Spectral and path views for the rows of a label table, from snapshots of the graph."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from polyprep.core.files import fingerprint
from polyprep.engine.ingest.batches import BatchCutter
from polyprep.engine.ingest.nodes import survey_nodes
from polyprep.engine.job import Job
from polyprep.engine.request.describing import describe
from polyprep.engine.request.view_choice import with_views
from polyprep.inputs.streams import EdgeBatch, EdgeStream, EventStream, Relation, Selection, Source
from polyprep.store.arrays import METADATA
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.records import FEATURES
from polyprep.store.rows import stored_rows
from polyprep.views.rows.snapshots import (
    AT,
    Snapshot,
    snapshot_of,
    snapshot_views,
    snapshots,
    with_snapshot_view,
)

_INHERITED = "self_loops", "duplicates", "precision", "order", "dtype", "reorthogonalize"


def as_node_store(contents: Contents, node_type: str) -> Contents:
    """The same graph with a row for each node of this type, as yet without views."""
    features = {name: s for name, s in contents.signals.items() if s.kind == FEATURES}
    plain = replace(contents, row_table=None, events={}, label_info=None, splits=0, views={})
    return replace(plain, target=node_type, signals=features, basis="optbasis")


def with_snapshot_views(contents: Contents, names: list[str], count: int) -> Contents:
    for name in names:
        if name not in contents.views:
            view, _, end = name.partition(AT)
            of_nodes = with_views(as_node_store(contents, contents.ends[end]), [view], {})
            contents = with_snapshot_view(contents, name, of_nodes, count)
    return contents


def needs_snapshots(job: Job) -> list[str]:
    """The node types whose snapshot views are unfinished."""
    contents = job.contents
    return [
        node_type
        for node_type in dict.fromkeys(contents.ends.values())
        for names in [snapshot_views(contents, node_type)]
        if not all(job.stages.is_finished(contents.views[name].stage) for name in names)
    ]


def snapshot_jobs(job: Job) -> Iterator[Job]:
    """A job for each snapshot that is needed and not yet made."""
    for node_type in needs_snapshots(job):
        rows, every = stored_rows(job.stages), snapshots(job.stages, node_type)
        numbers, ends = (
            snapshot_of(rows, every),
            [t == node_type for t in job.contents.ends.values()],
        )
        for number, snapshot in enumerate(every):
            if not (snapshot.root / METADATA).exists():
                nodes = np.unique(rows.nodes[numbers == number][:, ends])
                yield _snapshot_job(job, snapshot, node_type, nodes)


def _snapshot_job(job: Job, snapshot: Snapshot, node_type: str, nodes: NDArray[np.int64]) -> Job:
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
    names = [name.partition(AT)[0] for name in snapshot_views(parent, node_type)]
    contents = with_views(replace(contents, signals=signals), names, {})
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
    nodes: NDArray[np.int64]

    def read(self) -> NDArray[np.int64]:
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
            for sources, targets, weights in edges.take(
                edges.position, edges.position + len(earlier)
            ):
                own, earlier = earlier[: len(sources)], earlier[len(sources) :]
                yield EdgeBatch(
                    sources[own], targets[own], None if weights is None else weights[own]
                )


def _are_earlier(events: EventStream, time: float) -> Iterator[NDArray[np.bool_]]:
    return (np.asarray(batch.times) < time for batch in events.batches(0, events.count))
