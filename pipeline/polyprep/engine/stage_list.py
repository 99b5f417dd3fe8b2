"""A job as lists of stages: those that copy its input, and what each stage will cost."""

from collections.abc import Iterator
from dataclasses import replace

from polyprep.core.files import Location
from polyprep.engine.ingest.costs import IngestCost
from polyprep.engine.ingest.features import FeatureStage, features_cost
from polyprep.engine.ingest.graph import GraphStage, graph_cost
from polyprep.engine.ingest.nodes import NodeStage, nodes_cost
from polyprep.engine.ingest.sorting import Sort
from polyprep.engine.job import Job
from polyprep.engine.plan import Needs
from polyprep.settings.names import Processor
from polyprep.store.contents import FEATURES, NODES, Contents, SignalRecord
from polyprep.store.matrix_shape import MatrixShape
from polyprep.store.tasks import Stage
from polyprep.views.operators.catalog import work_for
from polyprep.views.operators.labels import LabelWork
from polyprep.views.operators.spectral import SpectralWork
from polyprep.views.operators.work import Work


def copied_features(contents: Contents) -> dict[str, SignalRecord]:
    """By stage."""
    signals = (signal for signal in contents.signals.values() if signal.kind == FEATURES)
    by_stage = {contents.stage_for(FEATURES, signal.node_type): signal for signal in signals}
    return {stage: signal for stage, signal in by_stage.items() if stage in contents.paths}


def matrices(contents: Contents) -> dict[str, MatrixShape]:
    """By stage."""
    steps = {contents.graph_stage(step): step for step in (*contents.steps, None)}
    return {s: MatrixShape.of(contents, step) for s, step in steps.items() if s in contents.paths}


def job_needs(job: Job, device: Processor) -> Needs:
    contents, is_finished = job.contents, job.stages.is_finished
    own = [name for name, view in contents.views.items() if view.stage in job.own_stages]
    every = work_for(contents, own, device)
    left = [name for name in own if not is_finished(contents.views[name].stage)]
    sizes = {name: work.stored_bytes(name) for work in every for name in work.names}
    costs = {stage: cost for stage, cost in _ingest_costs(job).items() if stage in job.own_stages}
    work = work_for(contents, left, device) or every
    return Needs(costs, [_completed(each, job) for each in work], sizes)


def _completed(work: Work, job: Job) -> Work:
    if isinstance(work, SpectralWork):
        return replace(work, filters=job.filters)
    return replace(work, training=job.training) if isinstance(work, LabelWork) else work


def _ingest_costs(job: Job) -> dict[str, IngestCost]:
    contents, costs = job.contents, dict[str, IngestCost]()
    streams = {kind.name: kind.features for kind in job.source.types} if job.source else {}
    for stage, shape in matrices(contents).items():
        costs[stage] = graph_cost(shape)
    for stage, signal in copied_features(contents).items():
        nodes, stream = contents.node_types[signal.node_type].nodes, streams.get(signal.node_type)
        scratch = stream.scratch_bytes if stream else 0
        costs[stage] = features_cost(signal, nodes, contents.grids[stage], scratch)
    costs[NODES] = nodes_cost(contents, job.largest_split)
    return costs


def sorts(job: Job, shared: Location) -> dict[str, Sort]:
    """By stage. `shared` is the folder for temporary files that all workers see."""
    edges = {each.name: each.edges for each in job.source.relations} if job.source else {}
    return {
        stage: Sort(shape, edges, shared / "sort" / job.contents.fingerprint_of(stage))
        for stage, shape in matrices(job.contents).items()
    }


def ingest_stages(job: Job, shared: Location, scratch: Location) -> Iterator[Stage]:
    """Features go first: where they and the edges are each one stream, theirs is the longer."""
    stages, contents, source = job.stages, job.contents, job.source
    assert source is not None
    types, grids = {kind.name: kind for kind in source.types}, contents.grids
    for stage, signal in copied_features(contents).items():
        kind, markers = types[signal.node_type], stages.markers(stage)
        assert kind.features is not None
        yield FeatureStage(stage, kind.features, signal, kind.count, grids[stage], markers, scratch)
    for stage, sort in sorts(job, shared).items():
        yield GraphStage(stage, sort, stages.markers(stage))
    for name, kind in types.items():
        if (stage := contents.stage_for(NODES, name)) in contents.paths:
            kept, rows = (source, contents.rows) if stage == NODES else (None, kind.count)
            yield NodeStage(
                stage, kind, kept, job.only_labeled, rows, grids[stage], stages.markers(stage)
            )
