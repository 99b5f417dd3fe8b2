"""A job: the views that are wanted, all that they are made from, and what each stage will cost."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from polyprep.core.arrays import Floats
from polyprep.core.events import Progress
from polyprep.core.files import Location
from polyprep.core.machine import Machine
from polyprep.engine.ingest.column_checks import checked_statistics
from polyprep.engine.ingest.costs import IngestCost, SortPlan
from polyprep.engine.ingest.events import EventStage, events_cost
from polyprep.engine.ingest.features import FeatureStage, features_cost
from polyprep.engine.ingest.graph import GraphStage, graph_cost
from polyprep.engine.ingest.nodes import NodeStage, nodes_cost
from polyprep.engine.ingest.sorting import Sort
from polyprep.engine.plan import Needs
from polyprep.inputs.source import Source
from polyprep.inputs.streams import EventStream, FeatureStream
from polyprep.settings.names import Device, Processor
from polyprep.store.contents import NODES, Contents
from polyprep.store.events import event_shapes
from polyprep.store.folder import StoreFolder
from polyprep.store.matrix_shape import matrix_shapes
from polyprep.store.records import ROW, SignalRecord
from polyprep.store.tasks import Phase
from polyprep.views.backends.registry import Ask, choose_device
from polyprep.views.operators.blocks import BlockOperator
from polyprep.views.operators.catalog import operators_for
from polyprep.views.signals.labels import TrainingLabels


@dataclass(frozen=True)
class Job:
    """What `Engine.materialize` makes: the unfinished stages of `store`."""

    store: StoreFolder
    source: Source | None = None  # None if the store has copied all that it needs of the input
    events: dict[str, EventStream] = field(default_factory=dict)  # the source's, by table
    only_labeled: bool = False
    largest_split: int = 0
    recurrences: dict[str, Floats] = field(default_factory=dict)  # given γ and √β, by view
    training: TrainingLabels | None = None  # for label views, in place of the store's own
    filters: Floats | None = None  # (S, terms, channels): S sums to keep in place of the terms

    @property
    def contents(self) -> Contents:
        return self.store.contents

    @property
    def own_stages(self) -> list[str]:
        """Those that it may write. A job whose views lie outside the store only reads the rest."""
        return list(self.store.elsewhere or self.contents.paths)

    def unread_stages(self) -> list[str]:
        """Those that must still be copied from the input."""
        return [stage for stage in self.contents.copied_stages if not self.store.is_finished(stage)]

    def needs(self, device: Processor) -> Needs:
        contents, stages = self.contents, self.own_stages
        own = [name for name, view in contents.views.items() if view.stage in stages]
        every = operators_for(contents, own, device)
        left = [name for name in own if not self.store.is_finished(contents.views[name].stage)]
        sizes = {name: each.stored_bytes(name) for each in every for name in each.names}
        costs = {stage: cost for stage, cost in self._ingest_costs() if stage in stages}
        return Needs(costs, operators_for(contents, left, device) or every, sizes)

    def choose_device(
        self, setting: Device, machine: Machine, progress: Progress, ask: Ask
    ) -> Processor:
        """Where to make its views. `ask` calls a function on every worker."""
        needs = self.needs("cpu")
        blocks = (each for each in needs.work if isinstance(each, BlockOperator))
        demands = [d for each in blocks if (d := each.demand(needs.process_bytes)).block_rows]
        return choose_device(setting, demands, self.contents.order, machine, progress, ask)

    def sorts(self, shared: Location) -> dict[str, Sort]:
        """By stage. `shared` is the folder for temporary files that all workers see."""
        if self.source is None:
            return {}
        edges = {each.name: each.edges for each in self.source.relations}
        return {
            stage: Sort(shape, edges, shared / "sort" / self.contents.fingerprint_of(stage))
            for stage, shape in matrix_shapes(self.contents).items()
        }

    def ingest_stages(
        self, shared: Location, scratch: Location, plan: SortPlan
    ) -> Iterator[Iterator[Phase]]:
        """Features go last: their tasks fill the cores that wait between a graph's phases."""
        contents, source, markers = self.contents, self.source, self.store.markers
        assert source is not None
        for kind in source.types:
            if (stage := contents.stage_for(NODES, kind.name)) in contents.paths:
                kept, rows = (source, contents.rows) if stage == NODES else (None, kind.count)
                yield NodeStage(
                    stage,
                    kind,
                    kept,
                    self.only_labeled,
                    rows,
                    contents.grids[stage],
                    markers(stage),
                ).phases()
        for stage, shape in event_shapes(contents).items():
            yield EventStage(stage, self.events[shape.table], shape, markers(stage)).phases()
        for stage, sort in self.sorts(shared).items():
            yield GraphStage(stage, replace(sort, plan=plan), markers(stage)).phases()
        for stage, signal in contents.copied_features.items():
            stream, rows = _stream(source, signal), contents.feature_rows(signal)
            yield FeatureStage(
                stage, stream, signal, rows, contents.grids[stage], markers(stage), scratch
            ).phases()

    def measured(self, progress: Progress) -> Contents:
        """The contents, with what the input's copy shows: the graphs' sizes and the statistics."""
        store, contents, signals = self.store, self.contents, dict(self.contents.signals)
        for stage, signal in contents.copied_features.items():
            if signal.generated is None:
                statistics = checked_statistics(store, stage, signal, progress)
                name = contents.signal_name(signal.kind, signal.node_type)
                signals[name] = replace(signal, statistics=statistics.tolist())
        entries = {s: store.markers(s).open("neighbors").shape[0] for s in matrix_shapes(contents)}
        return replace(contents, signals=signals, entries=entries)

    def _ingest_costs(self) -> Iterator[tuple[str, IngestCost]]:
        contents = self.contents
        yield from ((stage, graph_cost(shape)) for stage, shape in matrix_shapes(contents).items())
        for stage, signal in contents.copied_features.items():
            scratch = _stream(self.source, signal).scratch_bytes if self.source else 0
            rows = contents.feature_rows(signal)
            yield stage, features_cost(signal, rows, contents.grids[stage], scratch)
        yield from ((stage, events_cost(shape)) for stage, shape in event_shapes(contents).items())
        yield NODES, nodes_cost(contents, self.largest_split)


def _stream(source: Source, signal: SignalRecord) -> FeatureStream:
    owner = next(kind for kind in source.types if kind.name == signal.node_type)
    stream = source.rows.features if source.rows and signal.kind == ROW else owner.features
    assert stream is not None
    return stream
