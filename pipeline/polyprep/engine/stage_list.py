"""A job as lists of stages: those that copy its input, and what each stage will cost."""

from collections.abc import Iterator
from dataclasses import replace

from polyprep.core.events import Progress
from polyprep.core.files import Location
from polyprep.core.machine import Machine
from polyprep.engine.ingest.costs import IngestCost, SortPlan
from polyprep.engine.ingest.events import EventStage, events_cost
from polyprep.engine.ingest.features import FeatureStage, features_cost
from polyprep.engine.ingest.graph import GraphStage, graph_cost
from polyprep.engine.ingest.nodes import NodeStage, nodes_cost
from polyprep.engine.ingest.sorting import Sort
from polyprep.engine.job import Job
from polyprep.engine.plan import Needs
from polyprep.inputs.streams import FeatureStream, Source
from polyprep.settings.names import Device, Processor
from polyprep.store.contents import EVENTS, NODES, ROW_COLUMNS_STAGE, Contents, stage_kind
from polyprep.store.events import EventShape
from polyprep.store.matrix_shape import MatrixShape
from polyprep.store.records import FEATURES, ROW, SignalRecord
from polyprep.store.tasks import Stage
from polyprep.views.backends.registry import Ask, ask_here, choose_device
from polyprep.views.operators.blocks import BlockOperator
from polyprep.views.operators.catalog import operators_for


def copied_features(contents: Contents) -> dict[str, SignalRecord]:
    """Node types' features and the rows' own columns, by stage."""
    by_stage = {
        ROW_COLUMNS_STAGE if s.kind == ROW else contents.stage_for(FEATURES, s.node_type): s
        for s in contents.signals.values()
        if s.kind in (FEATURES, ROW)
    }
    return {stage: signal for stage, signal in by_stage.items() if stage in contents.paths}


def event_shapes(contents: Contents) -> dict[str, EventShape]:
    """By stage."""
    return {s: EventShape.of(contents, s) for s in contents.paths if stage_kind(s) == EVENTS}


def matrices(contents: Contents) -> dict[str, MatrixShape]:
    """By stage."""
    steps = {contents.graph_stage(step): step for step in (*contents.steps, None)}
    return {s: MatrixShape.of(contents, step) for s, step in steps.items() if s in contents.paths}


def job_needs(job: Job, device: Processor) -> Needs:
    contents, is_finished = job.contents, job.stages.is_finished
    own = [name for name, view in contents.views.items() if view.stage in job.own_stages]
    every = operators_for(contents, own, device)
    left = [name for name in own if not is_finished(contents.views[name].stage)]
    sizes = {name: each.stored_bytes(name) for each in every for name in each.names}
    costs = {stage: cost for stage, cost in _ingest_costs(job).items() if stage in job.own_stages}
    return Needs(costs, operators_for(contents, left, device) or every, sizes)


def job_device(
    job: Job, setting: Device, machine: Machine, progress: Progress, ask: Ask = ask_here
) -> Processor:
    """Where to make the job's views. `ask` calls a function on every worker."""
    needs = job_needs(job, "cpu")
    blocks = (each for each in needs.work if isinstance(each, BlockOperator))
    demands = [d for each in blocks if (d := each.demand(needs.process_bytes)).block_rows]
    return choose_device(setting, demands, job.contents.order, machine, progress, ask)


def _ingest_costs(job: Job) -> dict[str, IngestCost]:
    contents, costs = job.contents, dict[str, IngestCost]()
    for stage, shape in matrices(contents).items():
        costs[stage] = graph_cost(shape)
    for stage, signal in copied_features(contents).items():
        scratch = _stream(job.source, signal).scratch_bytes if job.source else 0
        count = _count(contents, signal)
        costs[stage] = features_cost(signal, count, contents.grids[stage], scratch)
    costs |= {stage: events_cost(shape) for stage, shape in event_shapes(contents).items()}
    costs[NODES] = nodes_cost(contents, job.largest_split)
    return costs


def sorts(job: Job, shared: Location) -> dict[str, Sort]:
    """By stage. `shared` is the folder for temporary files that all workers see."""
    edges = {each.name: each.edges for each in job.source.relations} if job.source else {}
    return {
        stage: Sort(shape, edges, shared / "sort" / job.contents.fingerprint_of(stage))
        for stage, shape in matrices(job.contents).items()
    }


def ingest_stages(job: Job, shared: Location, scratch: Location, plan: SortPlan) -> Iterator[Stage]:
    """Features go last: their tasks fill the cores that wait between a graph's phases."""
    stages, contents, source = job.stages, job.contents, job.source
    assert source is not None
    types, grids = {kind.name: kind for kind in source.types}, contents.grids
    for name, kind in types.items():
        if (stage := contents.stage_for(NODES, name)) in contents.paths:
            kept, rows = (source, contents.rows) if stage == NODES else (None, kind.count)
            yield NodeStage(
                stage, kind, kept, job.only_labeled, rows, grids[stage], stages.markers(stage)
            )
    for stage, shape in event_shapes(contents).items():
        yield EventStage(stage, job.events[shape.table], shape, stages.markers(stage))
    for stage, sort in sorts(job, shared).items():
        yield GraphStage(stage, replace(sort, plan=plan), stages.markers(stage))
    for stage, signal in copied_features(contents).items():
        stream, count = _stream(source, signal), _count(contents, signal)
        yield FeatureStage(
            stage, stream, signal, count, grids[stage], stages.markers(stage), scratch
        )


def _stream(source: Source, signal: SignalRecord) -> FeatureStream:
    owner = next(kind for kind in source.types if kind.name == signal.node_type)
    stream = source.rows.features if source.rows and signal.kind == ROW else owner.features
    assert stream is not None
    return stream


def _count(contents: Contents, signal: SignalRecord) -> int:
    """The rows of a signal that is copied from the input."""
    if contents.row_table and signal.kind == ROW:
        return contents.row_table.count
    return contents.node_types[signal.node_type].nodes
