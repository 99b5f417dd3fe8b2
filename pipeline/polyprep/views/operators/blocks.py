"""What operators share when they take a signal over the graph a block of channels at a time."""

import math
from abc import abstractmethod
from dataclasses import dataclass

from polyprep.core.machine import Machine
from polyprep.core.sizes import MIB, format_size
from polyprep.store.contents import Contents
from polyprep.store.grids import entry_chunk, group_channels, view_grid
from polyprep.store.matrix_shape import MatrixShape
from polyprep.store.records import ViewRecord
from polyprep.views.backends.plan import (
    CACHE_LINE_CHANNELS,
    BlockPlan,
    Demand,
    memory_needed,
    plan_blocks,
)
from polyprep.views.operators.operator import Operator


@dataclass(frozen=True)
class BlockOperator(Operator):
    """Its plan follows from what it holds for one block, and its unit is a group of channels."""

    @abstractmethod
    def demand(self, process_bytes: int) -> Demand:
        """What it holds for one block, in a process that holds `process_bytes` besides."""

    def plan(self, machine: Machine, process_bytes: int) -> BlockPlan | None:
        return plan_blocks(self.demand(process_bytes), machine)

    def least_memory(self, process_bytes: int) -> int:
        return memory_needed(self.demand(process_bytes), 1, 1)

    def temporary_bytes(self, plan: BlockPlan, workers: int) -> int:
        """Blocks narrower than a group leave pieces, until those are joined."""
        if plan.block_channels >= self.grid["group_channels"]:
            return 0
        return sum(map(self.stored_bytes, self.names)) // self.groups * min(self.groups, workers)

    def advice(self, plan: BlockPlan, process_bytes: int) -> str:
        demand = self.demand(process_bytes)
        wide = min(demand.group_channels, CACHE_LINE_CHANNELS)
        if plan.block_channels >= wide:
            return ""
        better = format_size(memory_needed(demand, wide, plan.threads) + MIB)
        return f" Blocks this narrow are slow: --memory of {better} avoids them."

    @property
    def groups(self) -> int:
        return math.ceil(self.signal.channels / self.grid["group_channels"])

    def _demand(self, block_rows: int, process_bytes: int) -> Demand:
        """The demand of the views' matrices, and of blocks with `block_rows` rows in all."""
        steps = {s for view in self.views.values() for s in self.matrices(self.contents, view)}
        shapes = [MatrixShape.of(self.contents, step) for step in steps]
        return Demand(
            block_rows=block_rows,
            matrix_rows=sum(shape.rows for shape in shapes) or self.contents.rows,
            entries=sum(shape.entries for shape in shapes),
            entry_chunk=max((entry_chunk(s.grid, s.entries) for s in shapes), default=0),
            weighted=any(shape.weighted for shape in shapes),
            channels=self.signal.channels,
            group_channels=self.grid["group_channels"],
            process_bytes=process_bytes,
            precision=self.contents.precision,
            device=self.device,
        )


def with_block_view(contents: Contents, name: str, view: ViewRecord) -> Contents:
    """`contents` and a view, whose stage has a unit for each group of channels."""
    group = group_channels(contents.nodes, view.channels)
    grid, units = view_grid(contents.rows, group), math.ceil(view.channels / group)
    return contents.with_view(name, view, grid, units)
