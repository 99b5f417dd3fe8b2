"""The spectral operator: K+1 basis vectors over the undirected graph of all types and relations."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from polyprep.core.arrays import Floats, digest
from polyprep.core.files import fingerprint
from polyprep.nn.bases import find_basis
from polyprep.store.contents import BASIS, GRAPH, Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.matrix_shape import with_matrix
from polyprep.store.records import SPECTRAL, ViewRecord
from polyprep.store.tasks import Phase
from polyprep.store.views import SpectralView, View
from polyprep.views.backends.plan import BlockPlan, Demand
from polyprep.views.operators.blocks import BlockOperator, with_block_view
from polyprep.views.operators.findings import Finding
from polyprep.views.operators.new_nodes import KnownNodes, NewNodeRule, WantedView
from polyprep.views.operators.operator import Site, ViewSpec
from polyprep.views.signals.catalog import open_signal
from polyprep.views.signals.signal import Signal, SignalAt
from polyprep.views.spectral.audit import audit_spectral
from polyprep.views.spectral.blocks import BasisRequest
from polyprep.views.spectral.new_nodes import NewVectors
from polyprep.views.spectral.shape import SpectralShape
from polyprep.views.spectral.stage import BasisStage


@dataclass(frozen=True)
class SpectralOperator(BlockOperator):
    """It takes the signals whose view of no steps is declared to be spectral."""

    tells_steps_apart = False

    @classmethod
    def offers(
        cls, contents: Contents, signal: SignalAt, length: int, everything: bool
    ) -> Iterator[str]:
        if signal.kind.bare_operator == SPECTRAL:
            yield signal.name

    @classmethod
    def declare(cls, contents: Contents, spec: ViewSpec) -> Contents:
        contents, signal = spec.signal.declare(contents)
        contents, given = with_matrix(contents, None), spec.recurrence
        rule = "optbasis" if given is None else digest(given)
        recipe: list[Any] = [rule, contents.order, contents.dtype, contents.reorthogonalize]
        recipe.append(signal.transform)
        if contents.precision != "single" or signal.scaling or len(contents.node_types) > 1:
            recipe += [contents.precision, signal.scaling, signal.node_type]
        state = fingerprint(
            contents.fingerprint_of(GRAPH), signal.fingerprint, contents.kept, recipe
        )
        view = replace(
            spec.record(SPECTRAL, signal.channels, contents.dtype, state),
            stage=contents.stage_for(BASIS, signal.node_type),
            terms=contents.order + 1,
            frozen=given is not None and find_basis(contents.basis).adaptive,
        )
        return with_block_view(contents, spec.name, view)

    @classmethod
    def part(
        cls, view: View, node_type: str, steps: int, terms: int, filters: Floats | None = None
    ) -> tuple[str, ViewRecord]:
        sums = None if filters is None else digest(filters)
        state = fingerprint(view.fingerprint, node_type, terms, sums)
        record = replace(view.record, terms=terms, fingerprint=state)
        assert isinstance(view, SpectralView)
        if view.frozen or not find_basis(view.basis).adaptive:
            record = replace(record, recurrence=view.recurrence[:, :terms].tolist())
        if filters is not None:
            order = {"order": terms - 1.0}
            record = replace(record, terms=len(filters), dtype="float32", parameters=order)
        return view.name, record

    @classmethod
    def new_node_rule(cls, wanted: WantedView, known: KnownNodes) -> NewNodeRule:
        return NewVectors(wanted, known)

    def audit(self, store: StoreFolder, has_graph: bool) -> Iterator[Finding]:
        return audit_spectral(store.spectral_view(self.names[0]), has_graph)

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

    def phases(self, site: Site, plan: BlockPlan) -> Iterator[Phase]:
        store, stage, shape = site.store, self.first.stage, self.shape
        first = self.contents.node_types[self.signal.node_type].first
        request = BasisRequest(
            signal=_AmongAllTypes(open_signal(store, self.first.signal), first),
            order=shape.order,
            reorthogonalize=shape.reorthogonalize,
            index=store.index(),
            favard=site.recurrences.get(self.names[0]),
            filters=site.filters,
        )
        return BasisStage(
            name=stage,
            request=request,
            graph=store.matrix(None),
            shape=shape,
            plan=plan,
            checkpoints=site.checkpoints,
            markers=store.markers(stage),
            work=site.work_folder(stage),
            graph_cache=site.matrix_cache(None),
            checkpoint_seconds=site.checkpoint_seconds,
            one_task=site.one_task,
        ).phases()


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
