"""The path operator: the mean over neighbours, step by step along a sequence of relations.

A last step can also take the maximum.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from polyprep.core.arrays import Floats
from polyprep.core.machine import Machine
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.records import ViewRecord
from polyprep.store.tasks import Phase, StageUnit, Task, Watch, share_out
from polyprep.store.views import View
from polyprep.views.backends.plan import BlockPlan, Demand
from polyprep.views.backends.registry import open_backend
from polyprep.views.operators.blocks import BlockOperator
from polyprep.views.operators.findings import Finding
from polyprep.views.operators.new_nodes import KnownNodes, NewNodeRule, WantedView
from polyprep.views.operators.operator import Site, ViewSpec
from polyprep.views.paths.audit import audit_paths, wrong_means
from polyprep.views.paths.new_nodes import SignalPaths
from polyprep.views.paths.steps import (
    MAX,
    MEAN,
    path_names,
    prefix_record,
    require_path,
    with_path_view,
)
from polyprep.views.paths.walk import PathWalk, Writers, entries_walked
from polyprep.views.paths.writer import ViewWriter
from polyprep.views.signals.catalog import SIGNALS
from polyprep.views.signals.signal import SignalAt, SignalKind

_MAXIMUM_CHANNELS = 256  # wider features are mostly words, whose maximum says little


@dataclass(frozen=True)
class PathOperator(BlockOperator):
    @classmethod
    def carries(cls, kind: SignalKind) -> bool:
        """Whether this operator takes such a signal along paths."""
        return kind.open is not None

    @classmethod
    def offers(
        cls, contents: Contents, signal: SignalAt, length: int, everything: bool
    ) -> Iterator[str]:
        if not cls.carries(signal.kind):
            return
        if signal.kind.bare_operator == MEAN and signal.node_type == contents.target:
            yield signal.name
        yield from path_names(contents, signal, length)
        has_maximum = everything and signal.kind.has_maximum
        if has_maximum and signal.declare(contents)[1].channels <= _MAXIMUM_CHANNELS:
            yield from (f"{name}:{MAX}" for name in path_names(contents, signal, min(length, 1)))

    @classmethod
    def accepts(cls, contents: Contents, spec: ViewSpec) -> bool:
        kind = spec.signal.kind
        is_mean = not spec.suffix and (spec.steps or kind.bare_operator == MEAN)
        is_maximum = spec.suffix == MAX and spec.steps and kind.open is not None
        if not (cls.carries(kind) and (is_mean or is_maximum)):
            return False
        require_path(contents, spec)
        return True

    @classmethod
    def declare(cls, contents: Contents, spec: ViewSpec) -> Contents:
        return with_path_view(contents, spec, spec.suffix or MEAN, contents.dtype)

    @classmethod
    def part(
        cls, view: View, node_type: str, steps: int, terms: int, filters: Floats | None = None
    ) -> tuple[str, ViewRecord]:
        return prefix_record(view.contents, view.name, steps)

    @classmethod
    def new_node_rule(cls, wanted: WantedView, known: KnownNodes) -> NewNodeRule:
        return SignalPaths(wanted, known)

    def audit(self, store: StoreFolder, has_graph: bool) -> Iterator[Finding]:
        yield audit_paths([store.view(name) for name in self.names], has_graph, wrong_means)

    @property
    def title(self) -> str:
        return f"paths: {self.first.signal}"

    @property
    def heights(self) -> list[int]:
        """The rows of each block: the signal, each step that another follows, and the kept rows."""
        contents = self.contents
        heights = {0: contents.node_types[self.signal.node_type].nodes}
        for view in self.views.values():
            for depth, step in enumerate(view.steps[:-1], 1):
                nodes = contents.node_types[contents.steps[step].receiver].nodes
                heights[depth] = max(heights.get(depth, 0), nodes)
        return [*heights.values(), contents.rows]

    def demand(self, process_bytes: int) -> Demand:
        heights = self.heights
        held = SIGNALS[self.signal.kind].node_bytes * heights[0] + 32 * self.contents.rows
        return self._demand(sum(heights), process_bytes + held)

    def plan(self, machine: Machine, process_bytes: int) -> BlockPlan | None:
        """With few kept rows, spare memory saves last steps from reading whole matrices again."""
        plan, contents = super().plan(machine, process_bytes), self.contents
        if plan is None or 2 * contents.rows > contents.target_nodes:
            return plan
        demand = self.demand(process_bytes)
        whole = demand.entries * demand.entry_bytes + 8 * demand.matrix_rows
        # Twice their share, since kept nodes often have more edges than others.
        wanted = 2 * whole * contents.rows // contents.target_nodes
        room = min(wanted, machine.memory_bytes - plan.peak_memory_bytes)
        peak = plan.peak_memory_bytes + room
        return replace(plan, kept_entries_bytes=room, peak_memory_bytes=peak)

    def phases(self, site: Site, plan: BlockPlan) -> Iterator[Phase]:
        writers, group = self.writers(site), self.grid["group_channels"]
        missing = sorted({unit for writer in writers.values() for unit in writer.missing()})
        size = max(1, plan.block_channels // group)
        blocks = [missing[at : at + size] for at in range(0, len(missing), size)]
        each = group * entries_walked(site.store, writers)
        tasks = [
            Task(each * sum(map(len, share)), partial(self._make, site, plan, share))
            for share in share_out(blocks, not site.one_task)
        ]
        title, markers = self.title, site.store.markers(self.first.stage)
        yield Phase(title, title, "values summed", each * self.groups, markers, tasks)
        for writer in writers.values():
            writer.finish()

    def writers(self, site: Site) -> Writers:
        return {(tuple(v.steps), v.operator): ViewWriter(site, v) for v in self.views.values()}

    def _make(
        self, site: Site, plan: BlockPlan, blocks: list[list[int]], watch: Watch
    ) -> Iterator[StageUnit]:
        with open_backend(self.contents.precision, self.device, plan, watch.advance) as backend:
            walk = PathWalk(site, self.writers(site), self.heights, backend, plan)
            for groups in blocks:
                yield from walk.run(groups)
