"""The spectral operator: K+1 basis vectors over the undirected graph of all types and relations."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from polyprep.core.files import fingerprint
from polyprep.inputs.transforms import Floats
from polyprep.nn.bases import find_basis
from polyprep.store.contents import BASIS, GRAPH, Contents, ViewRecord
from polyprep.store.matrix_shape import with_matrix
from polyprep.store.tasks import Stage
from polyprep.views.backends.plan import BlockPlan, Demand
from polyprep.views.operators.work import Site, ViewSpec, Work, with_view
from polyprep.views.signals.catalog import open_signal
from polyprep.views.signals.signal import Signal
from polyprep.views.spectral.blocks import BasisRequest
from polyprep.views.spectral.shape import SpectralShape
from polyprep.views.spectral.stage import BasisStage


@dataclass(frozen=True)
class SpectralWork(Work):
    # With (S, order+1, channels), these sums of the hops are kept in place of the hops.
    filters: Floats | None = None
    saves_checkpoints = True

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

    @property
    def shape(self) -> SpectralShape:
        contents, filters = self.contents, self.filters
        return SpectralShape(
            nodes=contents.nodes,
            rows=contents.rows,
            channels=self.signal.channels,
            order=contents.order,
            dtype=self.first.dtype,
            chunk_rows=self.grid["chunk_rows"],
            group_channels=self.grid["group_channels"],
            reorthogonalize=contents.reorthogonalize and not self.first.frozen,
            filters=0 if filters is None else len(filters),
            precision=contents.precision,
            device=self.device,
        )

    def demand(self, process_bytes: int) -> Demand:
        demand = self._demand({None}, self.contents.nodes * self.shape.vectors_held, process_bytes)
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
            filters=self.filters,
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
