"""The label operator: the mean of the training labels along a path, without a node's own.

Over two steps a node's label comes back to it. So the labels travel in ten folds, and a training
node is shown the other nine, scaled up to make good the loss. Subtracting its label exactly would
leak it instead: through a hub, the mean of all the others gives it away. Every other node sees all
ten, which is the plain mean.

Where no label arrives, a regression's view holds the training mean. Over a link, the mean at each
shared value is also smoothed towards the training mean, since most values have few labels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from polyprep.core.machine import Machine
from polyprep.core.sizes import MIB
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.records import LABELS
from polyprep.store.tasks import Phase, StageUnit, Task, Watch
from polyprep.views.backends.plan import CUDA_PROCESS_BYTES, BlockPlan, Demand
from polyprep.views.kernels.sparse_paths import FOLDS
from polyprep.views.labels.audit import wrong_label_means
from polyprep.views.labels.folds import Folds
from polyprep.views.labels.new_nodes import LabelPaths
from polyprep.views.labels.walk import CELL_BYTES, LabelWalk
from polyprep.views.operators.findings import Finding
from polyprep.views.operators.new_nodes import KnownNodes, NewNodeRule, WantedView
from polyprep.views.operators.operator import Site, ViewSpec
from polyprep.views.paths.audit import audit_paths
from polyprep.views.paths.operator import PathOperator
from polyprep.views.paths.steps import with_path_view
from polyprep.views.signals.labels import has_targets
from polyprep.views.signals.signal import SignalKind

LINK_SMOOTHING = 2.0  # the training mean counts as this many labels at each shared value
_WIDEST_BLOCK = 256
_LEAST_ROOM = 8 * MIB


@dataclass(frozen=True)
class LabelOperator(PathOperator):
    """A view's parameter `smoothing` is absent if a target is 0 where no label arrives."""

    @classmethod
    def carries(cls, kind: SignalKind) -> bool:
        return kind.name == LABELS

    @classmethod
    def declare(cls, contents: Contents, spec: ViewSpec) -> Contents:
        contents, signal = spec.signal.declare(contents)
        if spec.parameters is None:
            relation = contents.relations[contents.steps[spec.steps[0]].relation]
            is_link = len(spec.steps) == 2 and relation.is_link
            spec = spec._replace(parameters={"smoothing": LINK_SMOOTHING * is_link})
        dtype = "float32" if has_targets(signal.channel_names) else contents.dtype
        return with_path_view(contents, spec, LABELS, dtype)

    @classmethod
    def new_node_rule(cls, wanted: WantedView, known: KnownNodes) -> NewNodeRule:
        return LabelPaths(wanted, known)

    def audit(self, store: StoreFolder, has_graph: bool) -> Iterator[Finding]:
        views, folds = [store.view(name) for name in self.names], Folds(store, FOLDS)
        yield audit_paths(views, has_graph, partial(wrong_label_means, folds))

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
        if self.device == "cuda":  # torch and CUDA stay loaded after the other views
            process_bytes += CUDA_PROCESS_BYTES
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

    def phases(self, site: Site, plan: BlockPlan) -> Iterator[Phase]:
        writers, title = list(self.writers(site).values()), self.title
        left = sum(len(writer.missing()) for writer in writers)
        tasks = [Task(left, partial(self._walk, site, plan))] if left else []
        yield Phase(title, title, "groups", len(writers) * self.groups, writers[0].markers, tasks)
        for writer in writers:
            writer.finish()

    def _walk(self, site: Site, plan: BlockPlan, watch: Watch) -> Iterator[StageUnit]:
        channels, folds = self.signal.channels, Folds(site.store, FOLDS, site.training)
        room = plan.block_bytes // CELL_BYTES // max(self.depth - 1, 1)
        writers = {path: writer for (path, _), writer in self.writers(site).items()}
        walk = LabelWalk(site.store, writers, folds, room, watch.advance)
        for first in range(0, channels, plan.block_channels):
            for unit in walk.run(slice(first, min(first + plan.block_channels, channels))):
                yield unit
                watch.advance(1)
