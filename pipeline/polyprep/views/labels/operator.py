"""The label operator: the mean of the training labels along a path, without a node's own.

Over two steps a node's label comes back to it. So the labels travel in ten folds, and a training
node is shown the other nine, scaled up to make good the loss. Subtracting its label exactly would
leak it instead: through a hub, the mean of all the others gives it away. Every other node sees all
ten, which is the plain mean.

Where no label arrives, a regression's view holds the training mean. Over a link, the mean at each
shared value is also smoothed towards the training mean, since most values have few labels.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from polyprep.core.arrays import Floats
from polyprep.core.machine import Machine
from polyprep.core.sizes import MIB
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.records import LABELS, ViewRecord
from polyprep.store.tasks import Phase, Stage, StageUnit, Task, Watch
from polyprep.store.views import View
from polyprep.views.backends.plan import BlockPlan, Demand
from polyprep.views.kernels.sparse_paths import FOLDS
from polyprep.views.labels.audit import wrong_label_means
from polyprep.views.labels.folds import Folds
from polyprep.views.labels.walk import CELL_BYTES, LabelWalk
from polyprep.views.operators.blocks import BlockOperator
from polyprep.views.operators.findings import Finding
from polyprep.views.operators.operator import Site, ViewSpec
from polyprep.views.paths.audit import audit_paths
from polyprep.views.paths.steps import (
    Steps,
    path_names,
    prefix_record,
    require_path,
    with_path_view,
)
from polyprep.views.paths.writer import ViewWriter
from polyprep.views.signals.labels import has_targets
from polyprep.views.signals.signal import SignalAt

if TYPE_CHECKING:
    from polyprep.views.operators.new_nodes import KnownNodes, NewNodeRule, WantedView

LINK_SMOOTHING = 2.0  # the training mean counts as this many labels at each shared value
_WIDEST_BLOCK = 256
_LEAST_ROOM = 8 * MIB


@dataclass(frozen=True)
class LabelOperator(BlockOperator):
    """A view's parameter `smoothing` is absent if a target is 0 where no label arrives."""

    @classmethod
    def offers(
        cls, contents: Contents, signal: SignalAt, length: int, everything: bool
    ) -> Iterator[str]:
        if signal.kind.name == LABELS:
            yield from path_names(contents, signal, length)

    @classmethod
    def parse(
        cls, contents: Contents, signal: SignalAt, steps: Steps, suffix: str
    ) -> ViewSpec | None:
        if signal.kind.name != LABELS or suffix or not steps:
            return None
        require_path(contents, signal, steps)
        return ViewSpec(signal.name, steps, LABELS)

    @classmethod
    def declare(cls, contents: Contents, name: str, spec: ViewSpec) -> Contents:
        is_target = has_targets(contents.signals[spec.signal].channel_names or [])
        if spec.parameters is None:
            relation = contents.relations[contents.steps[spec.steps[0]].relation]
            is_link = len(spec.steps) == 2 and relation.is_link
            spec = spec._replace(parameters={"smoothing": LINK_SMOOTHING * is_link})
        return with_path_view(contents, name, spec, "float32" if is_target else contents.dtype)

    @classmethod
    def part(
        cls, view: View, node_type: str, steps: int, terms: int, filters: Floats | None = None
    ) -> tuple[str, ViewRecord]:
        return prefix_record(view.contents, view.name, steps)

    @classmethod
    def new_node_rule(cls, wanted: "WantedView", known: "KnownNodes") -> "NewNodeRule":
        from polyprep.views.labels.new_nodes import LabelPaths

        return LabelPaths(wanted, known)

    def audit(self, store: StoreFolder, has_graph: bool) -> Iterator[Finding]:
        folds = Folds(store, None, self.signal.channel_names or [], FOLDS)
        yield audit_paths(store, self.names, has_graph, partial(wrong_label_means, folds))

    @property
    def title(self) -> str:
        return f"paths: {self.first.signal}"

    @property
    def depth(self) -> int:
        return max(len(view.steps) for view in self.views.values())

    @property
    def tallest(self) -> int:
        return max(kind.nodes for kind in self.contents.node_types.values())

    def demand(self, process_bytes: int) -> Demand:
        return self._demand(0, process_bytes)

    def least_memory(self, process_bytes: int) -> int:
        contents, width = self.contents, min(self.signal.channels, _WIDEST_BLOCK)
        columns = len(contents.label_info.columns) if contents.label_info else 0
        nodes = self.tallest * (21 + 9 * self.depth)  # offsets, weights, keys; starts, and `live`
        if self.first.parameters.get("smoothing"):
            nodes += self.tallest * (24 + FOLDS * CELL_BYTES)
        rows = contents.rows * (48 + 40 * min(columns, width) + 8 * columns)
        chunks = 36 * width * self.grid["chunk_rows"] + 16 * self.demand(0).entry_chunk
        return process_bytes + nodes + rows + chunks + _LEAST_ROOM

    def plan(self, machine: Machine, process_bytes: int) -> BlockPlan | None:
        """`block_bytes` is the room for cells. A block that overflows it is cut in two."""
        fixed = self.least_memory(process_bytes) - _LEAST_ROOM
        if machine.memory_bytes < fixed + _LEAST_ROOM:
            return None
        width = min(self.signal.channels, _WIDEST_BLOCK)
        most = (self.depth - 1) * self.tallest * width * FOLDS * CELL_BYTES
        room = min(machine.memory_bytes - fixed, most)
        return BlockPlan(
            block_channels=max(_WIDEST_BLOCK, self.grid["group_channels"]),
            threads=1,
            holds_graph=False,
            peak_memory_bytes=fixed + room,
            block_bytes=room,
        )

    def stage(self, site: Site, plan: BlockPlan, checkpoints: int) -> Stage:
        return LabelStage(self, site, plan)


@dataclass(frozen=True)
class LabelStage:
    operator: LabelOperator
    site: Site
    plan: BlockPlan

    def phases(self) -> Iterator[Phase]:
        writers, title = self.writers(), self.operator.title
        left = sum(len(writer.missing()) for writer in writers.values())
        total, markers = len(writers) * self.operator.groups, next(iter(writers.values())).markers
        yield Phase(title, title, "groups", total, markers, [Task(left, self._run)] * bool(left))
        for writer in writers.values():
            writer.finish()

    def writers(self) -> dict[Steps, ViewWriter]:
        return {
            tuple(view.steps): ViewWriter(self.site, view) for view in self.operator.views.values()
        }

    def make(self, advance: Callable[[int], None]) -> Iterator[StageUnit]:
        """The units that are missing."""
        operator, stages = self.operator, self.site.stages
        channels, names = operator.signal.channels, operator.signal.channel_names or []
        folds = Folds(stages, self.site.training, names, FOLDS)
        room = self.plan.block_bytes // CELL_BYTES // max(operator.depth - 1, 1)
        walk = LabelWalk(stages, self.writers(), folds, room, advance)
        for first in range(0, channels, self.plan.block_channels):
            for unit in walk.run(slice(first, min(first + self.plan.block_channels, channels))):
                yield unit
                advance(1)

    def _run(self, watch: Watch) -> Iterator[StageUnit]:
        return self.make(watch.advance)
