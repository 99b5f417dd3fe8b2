"""What the job asks of an operator."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

from polyprep.core.files import Location
from polyprep.core.machine import Machine
from polyprep.inputs.transforms import Floats
from polyprep.settings.names import Processor
from polyprep.store.contents import Contents, SignalRecord, ViewRecord
from polyprep.store.grids import Grid, entry_chunk, group_channels, view_grid
from polyprep.store.matrix_shape import MatrixShape
from polyprep.store.stages import StoredStages
from polyprep.store.tasks import Stage
from polyprep.views.backends.plan import BlockPlan, Demand, memory_needed, plan_blocks


class ViewSpec(NamedTuple):
    """What a view is: a signal, the steps that it travels, and what is done at the last."""

    signal: str
    steps: tuple[str, ...]
    operator: str
    recurrence: Floats | None = None  # γ and √β as (2, order+1, channels), where they are given


@dataclass(frozen=True, kw_only=True)
class Site:
    """Where views are made."""

    stages: StoredStages
    scratch: Location  # local to each worker
    one_task: bool = True  # for all of a stage's blocks, which then share memory and open matrices
    checkpoint_seconds: float | None = None
    recurrences: dict[str, Floats] = field(default_factory=dict)  # given γ and √β, by view

    def work_folder(self, stage: str) -> Location:
        """For a stage's checkpoints and pieces."""
        return self.scratch / "blocks" / self.stages.markers(stage).folder.name

    def matrix_cache(self, step: str | None) -> Location | None:
        """For a local copy of a remote store's matrix."""
        contents = self.stages.contents
        path = contents.paths[contents.graph_stage(step)]
        return None if self.stages.root.is_local else self.scratch / path


@dataclass(frozen=True)
class Work(ABC):
    """Views of one signal that are made together, block of channels by block."""

    contents: Contents
    names: tuple[str, ...]
    device: Processor = "cpu"
    saves_checkpoints: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def declare(cls, contents: Contents, name: str, spec: ViewSpec) -> Contents:
        """Add a view, its stage, and the matrices that it needs."""

    @abstractmethod
    def demand(self, process_bytes: int) -> Demand:
        """What it holds for one block, in a process that holds `process_bytes` besides."""

    @abstractmethod
    def stage(self, site: Site, plan: BlockPlan, checkpoints: int) -> Stage:
        """`checkpoints` is how many copies of a block the disk has room for."""

    def plan(self, machine: Machine, process_bytes: int) -> BlockPlan | None:
        """None if it does not fit."""
        return plan_blocks(self.demand(process_bytes), machine)

    def least_memory(self, process_bytes: int) -> int:
        return memory_needed(self.demand(process_bytes), 1, 1)

    @property
    def views(self) -> dict[str, ViewRecord]:
        return {name: self.contents.views[name] for name in self.names}

    @property
    def first(self) -> ViewRecord:
        return self.contents.views[self.names[0]]

    @property
    def signal(self) -> SignalRecord:
        return self.contents.signals[self.first.signal]

    @property
    def grid(self) -> Grid:
        return self.contents.grids[self.first.stage]

    @property
    def groups(self) -> int:
        return math.ceil(self.signal.channels / self.grid["group_channels"])

    def stored_bytes(self, name: str) -> int:
        view, channels = self.contents.views[name], self.groups * self.grid["group_channels"]
        return self.contents.rows * view.terms * channels * (2 if view.dtype == "float16" else 4)

    def _demand(self, steps: set[str | None], block_rows: int, process_bytes: int) -> Demand:
        """The demand of blocks with `block_rows` rows in all, and the matrices of `steps`."""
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


def with_view(contents: Contents, name: str, view: ViewRecord) -> Contents:
    """`contents` and a view, whose stage has a unit for each group of channels."""
    group = group_channels(contents.nodes, view.channels)
    grid, units = view_grid(contents.rows, group), math.ceil(view.channels / group)
    contents = contents.with_stage(view.stage, view.fingerprint, grid, units)
    return replace(contents, views=contents.views | {name: view})
