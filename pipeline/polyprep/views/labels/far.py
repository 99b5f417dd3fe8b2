"""The far operator: training labels that have walked up to ten hops over the undirected graph.

Each label is shared out among its node's edges, and then averaged over neighbours hop by hop. The
view is the sum of hops 1 to 10, as a weighted mean of the labels. As along paths, the labels travel
in folds, and a training node never sees its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from polyprep.core.arrays import Floats
from polyprep.core.files import fingerprint
from polyprep.core.machine import Machine
from polyprep.store.contents import GRAPH, VIEW, Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.matrix_shape import with_matrix
from polyprep.store.records import LABELS, ViewRecord
from polyprep.store.tasks import Phase, StageUnit, Task, Watch
from polyprep.store.views import View
from polyprep.views.backends.plan import BlockPlan, Demand
from polyprep.views.kernels.sparse_paths import FOLDS
from polyprep.views.labels.audit import audit_far
from polyprep.views.labels.code import plain_length
from polyprep.views.labels.new_nodes import far_labels_rule
from polyprep.views.labels.spreading import FarShape, Spreading
from polyprep.views.operators.blocks import BlockOperator, with_block_view
from polyprep.views.operators.findings import Finding
from polyprep.views.operators.new_nodes import KnownNodes, NewNodeRule, WantedView
from polyprep.views.operators.operator import Site, ViewSpec
from polyprep.views.paths.writer import ViewWriter
from polyprep.views.signals.labels import has_targets
from polyprep.views.signals.signal import SignalAt

FAR, HOPS = "far", 10
_LEAST_FOLDS = 4
# A lane holds one number of the code, for one fold. Small graphs can afford more of them.
_LEAST_LANES, _MOST_LANES, _VALUES = 128, 2560, 2**27


@dataclass(frozen=True)
class FarOperator(BlockOperator):
    """Its view's parameters are the `hops`, the `folds` and the length of the labels' `code`."""

    tells_steps_apart = False

    @classmethod
    def offers(
        cls, contents: Contents, signal: SignalAt, length: int, everything: bool
    ) -> Iterator[str]:
        if signal.kind.name == LABELS:
            yield f"{signal.name}:{FAR}"

    @classmethod
    def declare(cls, contents: Contents, spec: ViewSpec) -> Contents:
        contents, signal = spec.signal.declare(contents)
        contents = with_matrix(contents, None)
        spec = spec._replace(parameters=_parameters(contents, signal.channels, spec.parameters))
        dtype = "float32" if has_targets(signal.channel_names) else contents.dtype
        about = signal.fingerprint, signal.channel_names, contents.fingerprint_of(GRAPH)
        recipe = contents.kept, dtype, contents.precision, spec.parameters
        view = spec.record(FAR, signal.channels, dtype, fingerprint(spec.name, about, *recipe))
        return with_block_view(contents, spec.name, view)

    @classmethod
    def part(
        cls, view: View, node_type: str, steps: int, terms: int, filters: Floats | None = None
    ) -> tuple[str, ViewRecord]:
        """With `steps`, it is the sum of the codes over hops 0 to `steps`, with all the folds."""
        record = view.record
        if not steps:
            return view.name, record
        name, code = f"{view.name}{steps}", record.parameters["code"]
        return name, replace(
            record,
            stage=f"{VIEW}:{name}",
            channels=int(code),
            dtype="float32",
            fingerprint=fingerprint(record.fingerprint, steps, node_type),
            parameters={"hops": steps, "folds": 1, "code": code},
        )

    @classmethod
    def new_node_rule(cls, wanted: WantedView, known: KnownNodes) -> NewNodeRule:
        return far_labels_rule(wanted, known)

    def audit(self, store: StoreFolder, has_graph: bool) -> Iterator[Finding]:
        yield audit_far(store.view(self.names[0]), has_graph)

    @property
    def shape(self) -> FarShape:
        return FarShape.of(self.contents, self.first)

    def demand(self, process_bytes: int) -> Demand:
        contents, shape = self.contents, self.shape
        sums = contents.rows * (2 if shape.precision == "half" else 1)  # they are float32
        columns = shape.code if contents.label_info and not contents.label_info.classes else 1
        labels = 8 * contents.target_nodes + contents.rows * (64 + 48 * columns)
        chunk = 16 * self.grid["chunk_rows"] * (shape.code + self.first.channels)
        demand = self._demand(2 * contents.nodes + sums, process_bytes + labels + chunk)
        return replace(demand, channels=shape.lanes, group_channels=16, precision=shape.precision)

    def plan(self, machine: Machine, process_bytes: int) -> BlockPlan | None:
        """One worker makes it all, since a row's channels are read from all its lanes at once."""
        return super().plan(replace(machine, workers=1), process_bytes)

    def phases(self, site: Site, plan: BlockPlan) -> Iterator[Phase]:
        writer, shape = ViewWriter(site, self.first), self.shape
        total = site.store.matrix().neighbors.shape[0] * shape.hops * shape.lanes
        tasks = [Task(total, partial(self._make, site, plan))] if writer.missing() else []
        yield Phase(self.title, "far labels", "values summed", total, writer.markers, tasks)
        writer.finish()

    def _make(self, site: Site, plan: BlockPlan, watch: Watch) -> Iterator[StageUnit]:
        spreading = Spreading(site, self.first, watch)
        yield from spreading.store(spreading.spread(plan, self.device))

    def passes(self, name: str) -> int:
        return self.shape.hops

    def temporary_bytes(self, plan: BlockPlan, workers: int) -> int:
        return 4 * self.contents.rows * self.shape.lanes


def _parameters(
    contents: Contents, channels: int, earlier: dict[str, float] | None
) -> dict[str, float]:
    """An `earlier` view's parameters, unless these labels are of a kind that they cannot carry.

    Otherwise fewer folds, and then a shorter code, keep the cost near that of 128 channels.
    """
    info = contents.label_info
    assert info is not None
    code, has_classes = plain_length(info, channels), bool(info.classes)
    shortest = _LEAST_LANES // _LEAST_FOLDS if has_classes else code
    if earlier and min(shortest, code) <= earlier["code"] <= code:
        return earlier
    lanes = min(max(_VALUES // contents.nodes, _LEAST_LANES), _MOST_LANES)
    if has_classes and code > 1.25 * (short := lanes // _LEAST_FOLDS):
        code = short
    return {"hops": HOPS, "folds": min(max(lanes // code, _LEAST_FOLDS), FOLDS), "code": code}
