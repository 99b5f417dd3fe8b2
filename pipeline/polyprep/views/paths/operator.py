"""The path operator: the mean over neighbours, step by step along a sequence of relations.

A block of channels walks the tree of paths depth first, so paths share their prefixes, and a step
that nothing follows visits only the kept rows. A last step can also take the maximum.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from polyprep.core.arrays import Floats
from polyprep.core.machine import Machine
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.records import ViewRecord
from polyprep.store.tasks import Phase, Stage, StageUnit, Task, Watch, share_out
from polyprep.store.views import View
from polyprep.views.backends.interface import Backend, Block
from polyprep.views.backends.plan import BlockPlan, Demand
from polyprep.views.backends.registry import open_backend
from polyprep.views.operators.blocks import BlockOperator
from polyprep.views.operators.findings import Finding
from polyprep.views.operators.operator import Site, ViewSpec
from polyprep.views.paths.audit import audit_paths, wrong_means
from polyprep.views.paths.steps import (
    MAX,
    MEAN,
    Steps,
    next_steps,
    path_names,
    prefix_record,
    require_path,
    with_path_view,
)
from polyprep.views.paths.writer import ViewWriter
from polyprep.views.signals.catalog import SIGNALS, open_signal
from polyprep.views.signals.signal import SignalAt

if TYPE_CHECKING:
    from polyprep.views.operators.new_nodes import KnownNodes, NewNodeRule, WantedView

Writers = dict[tuple[Steps, str], ViewWriter]  # by path and operator
_MAXIMUM_CHANNELS = 256  # wider features are mostly words, whose maximum says little


@dataclass(frozen=True)
class PathOperator(BlockOperator):
    """It takes every signal that has a value at each node."""

    @classmethod
    def offers(
        cls, contents: Contents, signal: SignalAt, length: int, everything: bool
    ) -> Iterator[str]:
        if signal.kind.open is None:
            return
        if signal.kind.alone == MEAN and signal.node_type == contents.target:
            yield signal.name
        yield from path_names(contents, signal, length)
        if everything and signal.kind.has_maximum:
            record = signal.kind.declare(contents, signal.node_type).signals[signal.name]
            if record.channels <= _MAXIMUM_CHANNELS:
                yield from (f"{n}:{MAX}" for n in path_names(contents, signal, min(length, 1)))

    @classmethod
    def parse(
        cls, contents: Contents, signal: SignalAt, steps: Steps, suffix: str
    ) -> ViewSpec | None:
        is_mean = not suffix and (steps or signal.kind.alone == MEAN)
        if signal.kind.open is None or not (is_mean or (steps and suffix == MAX)):
            return None
        require_path(contents, signal, steps)
        return ViewSpec(signal.name, steps, suffix or MEAN)

    @classmethod
    def declare(cls, contents: Contents, name: str, spec: ViewSpec) -> Contents:
        return with_path_view(contents, name, spec, contents.dtype)

    @classmethod
    def part(
        cls, view: View, node_type: str, steps: int, terms: int, filters: Floats | None = None
    ) -> tuple[str, ViewRecord]:
        return prefix_record(view.contents, view.name, steps)

    @classmethod
    def new_node_rule(cls, wanted: "WantedView", known: "KnownNodes") -> "NewNodeRule":
        from polyprep.views.paths.new_nodes import SignalPaths

        return SignalPaths(wanted, known)

    def audit(self, store: StoreFolder, has_graph: bool) -> Iterator[Finding]:
        yield audit_paths(store, self.names, has_graph, wrong_means)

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

    def stage(self, site: Site, plan: BlockPlan, checkpoints: int) -> Stage:
        return _PathStage(self, site, plan)


@dataclass(frozen=True)
class _PathStage:
    operator: PathOperator
    site: Site
    plan: BlockPlan

    def phases(self) -> Iterator[Phase]:
        operator, writers = self.operator, self._writers()
        missing = sorted({group for writer in writers.values() for group in writer.missing()})
        size = max(1, self.plan.block_channels // operator.grid["group_channels"])
        blocks = [missing[at : at + size] for at in range(0, len(missing), size)]
        each = operator.grid["group_channels"] * self._entries(writers, ())
        tasks = [
            Task(each * sum(map(len, share)), partial(self._run, share))
            for share in share_out(blocks, not self.site.one_task)
        ]
        title, markers = operator.title, self.site.stages.markers(operator.first.stage)
        yield Phase(title, title, "values summed", each * operator.groups, markers, tasks)
        for writer in writers.values():
            writer.finish()

    def _writers(self) -> Writers:
        views = self.operator.views.values()
        return {(tuple(view.steps), view.operator): ViewWriter(self.site, view) for view in views}

    def _entries(self, wanted: Writers, prefix: Steps) -> int:
        """How many entries the passes after `prefix` go over."""
        total = 0
        for step, goes_on in next_steps((path for path, _ in wanted), prefix).items():
            path = (*prefix, step)
            passes = ((path, MAX) in wanted) + (goes_on or (path, MEAN) in wanted)
            total += passes * self.site.stages.matrix(step).neighbors.shape[0]
            total += self._entries(wanted, path)
        return total

    def _run(self, blocks: list[list[int]], watch: Watch) -> Iterator[StageUnit]:
        operator, width, writers = self.operator, self.plan.block_channels, self._writers()
        missing = {key: set(writer.missing()) for key, writer in writers.items()}
        vectors = next(iter(writers.values())).vectors
        with open_backend(
            operator.contents.precision, operator.device, self.plan, watch.advance
        ) as backend:
            walk = _Walk(operator, self.site, backend, self.plan.kept_entries_bytes)
            for groups in blocks:
                wanted = {key: w for key, w in writers.items() if missing[key] & set(groups)}
                spans = [vectors.span(group, 2) for group in groups]
                if width >= vectors.chunks[2]:
                    yield from walk.run(wanted, missing, spans, vectors.chunks[2])
                    continue
                for first in range(spans[0].start, spans[0].stop, width):
                    narrow = slice(first, min(first + width, spans[0].stop))
                    yield from walk.run(wanted, missing, [narrow], width)


class _Walk:
    """Takes one block of channels after another along the paths."""

    def __init__(
        self, operator: PathOperator, site: Site, backend: Backend, room_bytes: int
    ) -> None:
        self._backend, self._heights = backend, operator.heights
        self._group = operator.grid["group_channels"]
        self._signal, index = open_signal(site.stages, operator.first.signal), site.stages.index()
        self._kept = None if index is None else index.read()
        steps = {step for view in operator.views.values() for step in view.steps}
        self._matrices = {
            s: backend.open(site.stages.matrix(s), site.matrix_cache(s)) for s in steps
        }
        if self._kept is not None:
            last = [
                self._matrices[s] for s in {v.steps[-1] for v in operator.views.values() if v.steps}
            ]
            entries = max(sum(matrix.entries for matrix in last), 1)
            for matrix in last:
                matrix.hold_subset(self._kept, room_bytes * matrix.entries // entries)
        # Powers of two cost no precision, and bring any channel well inside float16's range.
        exponents = np.frexp(self._signal.sizes(slice(0, operator.signal.channels)))[1] + 1
        self._factors = np.ldexp(1.0, exponents.clip(-120, 120))

    def run(
        self,
        wanted: Writers,
        missing: dict[tuple[Steps, str], set[int]],
        spans: list[slice],
        each: int,
    ) -> Iterator[StageUnit]:
        """Make the `spans` of channels, which lie side by side in the block, `each` apart."""
        blocks = self._backend.zeros(self._heights, 1 << (each * len(spans) - 1).bit_length())
        strips = [(channels, place * each) for place, channels in enumerate(spans)]
        self._backend.map(partial(self._load, blocks[0], strips), self._signal.spans)
        for key, block in self._visit(wanted, blocks, ()):
            own = [strip for strip in strips if strip[0].start // self._group in missing[key]]
            yield from self._store(wanted[key], block, own, compact=block is blocks[-1])

    def _visit(
        self, wanted: Writers, blocks: list[Block], prefix: Steps
    ) -> Iterator[tuple[tuple[Steps, str], Block]]:
        """Each wanted view that starts with `prefix`, and the block that holds it for now."""
        backend, source, last = self._backend, blocks[len(prefix)], blocks[-1]
        if (prefix, MEAN) in wanted:
            yield (prefix, MEAN), source
        for step, goes_on in next_steps((path for path, _ in wanted), prefix).items():
            path, matrix = (*prefix, step), self._matrices[step]
            if (path, MAX) in wanted:
                backend.maximum(matrix, source, last, self._kept)
                yield (path, MAX), last
            if goes_on:
                backend.mean(matrix, source, blocks[len(path)])
                yield from self._visit(wanted, blocks, path)
            elif (path, MEAN) in wanted:
                backend.mean(matrix, source, last, self._kept)
                yield (path, MEAN), last

    def _load(self, block: Block, strips: list[tuple[slice, int]], rows: slice) -> None:
        for channels, column in strips:
            x, (offset, scale) = self._signal.raw(rows, channels), self._signal.transform(channels)
            self._backend.put(block, x, rows.start, column, offset, scale / self._factors[channels])

    def _store(
        self, writer: ViewWriter, block: Block, strips: list[tuple[slice, int]], compact: bool
    ) -> Iterator[StageUnit]:
        """A `compact` block holds only the kept rows. float32 needs no factors, so it has none."""
        scaled = writer.view.dtype == "float16"

        def write(place: tuple[int, tuple[slice, int]]) -> None:
            chunk, (channels, column) = place
            span = writer.vectors.span(chunk)
            rows = span if compact or self._kept is None else self._kept[span]
            columns = slice(column, column + channels.stop - channels.start)
            scale = None if scaled else self._factors[channels]
            writer.write(chunk, channels, self._backend.take(block, rows, columns, scale))

        self._backend.map(write, product(range(writer.vectors.count()), strips))
        for channels, _ in strips:
            yield from writer.end(
                channels, self._factors if scaled else np.ones_like(self._factors)
            )
