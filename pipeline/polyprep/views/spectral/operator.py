"""The spectral operator: K+1 basis vectors over the undirected graph of all types and relations."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from polyprep.core.arrays import Floats
from polyprep.core.files import fingerprint
from polyprep.nn.bases import find_basis
from polyprep.store.contents import BASIS, GRAPH, Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.matrix_shape import with_matrix
from polyprep.store.records import SPECTRAL, ViewRecord
from polyprep.store.tasks import Stage
from polyprep.store.views import SpectralView, View
from polyprep.views.backends.plan import BlockPlan, Demand
from polyprep.views.operators.blocks import BlockOperator, with_view
from polyprep.views.operators.findings import Finding
from polyprep.views.operators.operator import Site, ViewSpec
from polyprep.views.signals.catalog import open_signal
from polyprep.views.signals.signal import Signal, SignalAt
from polyprep.views.spectral.audit import SpectralAudit
from polyprep.views.spectral.blocks import BasisRequest
from polyprep.views.spectral.shape import SpectralShape
from polyprep.views.spectral.stage import BasisStage

if TYPE_CHECKING:
    from polyprep.views.operators.new_nodes import KnownNodes, NewNodeRule, WantedView


@dataclass(frozen=True)
class SpectralOperator(BlockOperator):
    """It takes the signals whose view of no steps is declared to be spectral."""

    tells_steps_apart = False

    @classmethod
    def offers(
        cls, contents: Contents, signal: SignalAt, length: int, everything: bool
    ) -> Iterator[str]:
        if signal.kind.alone == SPECTRAL:
            yield signal.name

    @classmethod
    def parse(
        cls, contents: Contents, signal: SignalAt, steps: tuple[str, ...], suffix: str
    ) -> ViewSpec | None:
        is_own = signal.kind.alone == SPECTRAL and not steps and not suffix
        return ViewSpec(signal.name, (), SPECTRAL) if is_own else None

    @classmethod
    def declare(cls, contents: Contents, name: str, spec: ViewSpec) -> Contents:
        contents, signal = with_matrix(contents, None), contents.signals[spec.signal]
        rule = "optbasis"
        if (given := spec.recurrence) is not None:
            rule = hashlib.sha256(given.tobytes()).hexdigest()
        recipe: list[Any] = [rule, contents.order, contents.dtype, contents.reorthogonalize]
        recipe.append(signal.transform)
        if contents.precision != "single" or signal.scaling or len(contents.node_types) > 1:
            recipe += [contents.precision, signal.scaling, signal.node_type]
        state = fingerprint(
            contents.fingerprint_of(GRAPH), signal.fingerprint, contents.kept, recipe
        )
        view = ViewRecord(
            signal=spec.signal,
            operator=spec.operator,
            steps=[],
            stage=contents.stage_for(BASIS, signal.node_type),
            terms=contents.order + 1,
            channels=signal.channels,
            dtype=contents.dtype,
            fingerprint=state,
            frozen=given is not None and find_basis(contents.basis).adaptive,
        )
        return with_view(contents, name, view)

    @classmethod
    def matrices(cls, contents: Contents, view: ViewRecord) -> list[str | None]:
        return [None]

    @classmethod
    def part(
        cls, view: View, node_type: str, steps: int, terms: int, filters: Floats | None = None
    ) -> tuple[str, ViewRecord]:
        digest = None if filters is None else hashlib.sha256(filters.tobytes()).hexdigest()
        state = fingerprint(view.fingerprint, node_type, terms, digest)
        record = replace(view.contents.views[view.name], terms=terms, fingerprint=state)
        assert isinstance(view, SpectralView)
        if view.frozen or not find_basis(view.basis).adaptive:
            record = replace(record, recurrence=view.recurrence[:, :terms].tolist())
        if filters is not None:
            sums = {"order": terms - 1.0}
            record = replace(record, terms=len(filters), dtype="float32", parameters=sums)
        return view.name, record

    @classmethod
    def first_node(cls, contents: Contents, node_type: str) -> int:
        return contents.node_types[node_type].first

    @classmethod
    def new_node_rule(cls, wanted: "WantedView", known: "KnownNodes") -> "NewNodeRule":
        from polyprep.views.spectral.new_nodes import NewVectors

        return NewVectors(wanted, known)

    def audit(self, store: StoreFolder, has_graph: bool) -> Iterator[Finding]:
        return SpectralAudit(store, store.spectral_view(self.names[0]), has_graph).run()

    def passes(self, name: str) -> int:
        return self.shape.order

    def checkpoint_bytes(self, plan: BlockPlan, workers: int) -> int:
        return plan.block_bytes * min(-(-self.signal.channels // plan.block_channels), workers)

    @property
    def shape(self) -> SpectralShape:
        contents, view = self.contents, self.first
        order = view.parameters.get("order")  # only where the terms are sums of the hops
        return SpectralShape(
            nodes=contents.nodes,
            rows=contents.rows,
            channels=self.signal.channels,
            order=view.terms - 1 if order is None else int(order),
            dtype=self.first.dtype,
            chunk_rows=self.grid["chunk_rows"],
            group_channels=self.grid["group_channels"],
            reorthogonalize=contents.reorthogonalize and not self.first.frozen,
            filters=0 if order is None else view.terms,
            precision=contents.precision,
            device=self.device,
        )

    def demand(self, process_bytes: int) -> Demand:
        demand = self._demand(self.contents.nodes * self.shape.vectors_held, process_bytes)
        return replace(demand, multiplies=True)

    def stage(self, site: Site, plan: BlockPlan, checkpoints: int) -> Stage:
        stages, stage, shape = site.stages, self.first.stage, self.shape
        first = self.contents.node_types[self.signal.node_type].first
        request = BasisRequest(
            signal=_AmongAllTypes(open_signal(stages, self.first.signal), first),
            order=shape.order,
            reorthogonalize=shape.reorthogonalize,
            index=stages.index(),
            favard=site.recurrences.get(self.names[0]),
            filters=site.filters,
        )
        return BasisStage(
            name=stage,
            request=request,
            graph=stages.matrix(None),
            shape=shape,
            plan=plan,
            checkpoints=checkpoints,
            markers=stages.markers(stage),
            work=site.work_folder(stage),
            graph_cache=site.matrix_cache(None),
            checkpoint_seconds=site.checkpoint_seconds,
            one_task=site.one_task,
        )


@dataclass(frozen=True)
class _AmongAllTypes:
    """A signal whose nodes start at `first` in the whole graph. It is zero on the other types."""

    signal: Signal
    first: int

    @property
    def spans(self) -> list[slice]:
        return [slice(s.start + self.first, s.stop + self.first) for s in self.signal.spans]

    def raw(self, rows: slice, channels: slice) -> NDArray[Any]:
        return self.signal.raw(slice(rows.start - self.first, rows.stop - self.first), channels)

    def transform(self, channels: slice) -> Floats:
        return self.signal.transform(channels)
