"""What an operator is: its rules for naming views, making them, new nodes, and `verify`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.core.machine import Machine
from polyprep.settings.names import Processor
from polyprep.store.contents import VIEW, Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.grids import Grid, view_grid
from polyprep.store.records import SignalRecord, ViewRecord
from polyprep.store.tasks import Phase
from polyprep.store.views import View
from polyprep.views.backends.plan import BlockPlan
from polyprep.views.operators.findings import Finding
from polyprep.views.operators.new_nodes import KnownNodes, NewNodeRule, NewRowRule, WantedView
from polyprep.views.signals.labels import TrainingLabels
from polyprep.views.signals.signal import SignalAt

Steps = tuple[str, ...]
AT = "@"


class ViewSpec(NamedTuple):
    """A view that is asked for. Its name is `signal/step/step:suffix@end`.

    All but the signal are optional. An `@end` is an id column of the rows: see `split_end`.
    """

    name: str
    signal: SignalAt
    steps: Steps
    suffix: str
    recurrence: Floats | None = None  # γ and √β as (2, order+1, channels), where they are given
    parameters: dict[str, float] | None = None  # an earlier view's. None lets the operator choose

    def record(self, operator: str, channels: int, dtype: str, fingerprint: str) -> ViewRecord:
        """Its record, as a view of one term."""
        return ViewRecord(
            signal=self.signal.name,
            operator=operator,
            steps=list(self.steps),
            stage=f"{VIEW}:{self.name}",
            terms=1,
            channels=channels,
            dtype=dtype,
            fingerprint=fingerprint,
            parameters=self.parameters or {},
        )


def split_end(contents: Contents, name: str) -> tuple[str, str]:
    """A view's name without its `@end`, and that end or "". Only a table of rows has such views."""
    for end in contents.ends if contents.row_table else ():
        if name.endswith(AT + end):
            return name.removesuffix(AT + end), end
    return name, ""


@dataclass(frozen=True, kw_only=True)
class Site:
    """Where views are made, and what the caller gives in place of the store's own."""

    store: StoreFolder
    scratch: Location  # local to each worker
    one_task: bool = True  # for all of a stage's blocks, which then share memory and open matrices
    checkpoints: int = 0  # how many copies of a block the disk has room for
    checkpoint_seconds: float | None = None
    recurrences: dict[str, Floats] = field(default_factory=dict)  # given γ and √β, by view
    filters: Floats | None = None  # (S, terms, channels): these sums are kept in place of terms
    training: TrainingLabels | None = None

    def work_folder(self, stage: str) -> Location:
        """For a stage's checkpoints and pieces."""
        return self.scratch / "blocks" / self.store.markers(stage).folder.name

    def matrix_cache(self, step: str | None) -> Location | None:
        """For a local copy of a remote store's matrix."""
        contents = self.store.contents
        path = contents.paths[contents.graph_stage(step)]
        return None if self.store.root.is_local else self.scratch / path


@dataclass(frozen=True)
class Operator(ABC):
    """A way to turn a signal into views. An instance makes the views `names`, all of one signal."""

    contents: Contents
    names: tuple[str, ...]
    device: Processor = "cpu"
    tells_steps_apart: ClassVar[bool] = True  # or only sees the undirected union of all relations

    # Names and records

    @classmethod
    def offers(
        cls, contents: Contents, signal: SignalAt, length: int, everything: bool
    ) -> Iterable[str]:
        """The views that `--signals` gives at this `--paths`. `everything` is `--signals all`."""
        return ()

    @classmethod
    def accepts(cls, contents: Contents, spec: ViewSpec) -> bool:
        """Whether the view is one of this operator's. It may refuse one that is nearly right."""
        return spec.name in cls.offers(contents, spec.signal, 0, False)

    @classmethod
    @abstractmethod
    def declare(cls, contents: Contents, spec: ViewSpec) -> Contents:
        """Add a view, its signal, its stage, and the stages that it reads."""

    @classmethod
    def matrices(cls, contents: Contents, view: ViewRecord) -> list[str | None]:
        """The steps whose matrices it takes to make a view. None is the undirected graph."""
        return [*view.steps] if cls.tells_steps_apart else [None]

    @classmethod
    def part(
        cls, view: View, node_type: str, steps: int, terms: int, filters: Floats | None = None
    ) -> tuple[str, ViewRecord]:
        """The name and record of a view's first `steps` and `terms`, at nodes of `node_type`."""
        return view.name, view.record

    @classmethod
    def cut(cls, rows: int, channels: int, group_channels: int) -> tuple[Grid, int]:
        """The grid and the number of units with which a view is made again, at other rows."""
        return view_grid(rows, group_channels), math.ceil(channels / group_channels)

    # Making views

    @abstractmethod
    def least_memory(self, process_bytes: int) -> int:
        """The least that will do, in a process that holds `process_bytes` besides."""

    @abstractmethod
    def plan(self, machine: Machine, process_bytes: int) -> BlockPlan | None:
        """How to use a worker, or None if the work does not fit."""

    @abstractmethod
    def phases(self, site: Site, plan: BlockPlan) -> Iterator[Phase]:
        """The tasks that are left. Each phase must have run before the next is asked for."""

    def tasks_at_once(self, plan: BlockPlan) -> int:
        """How many of the stage's tasks one worker may run together."""
        return 1

    def passes(self, name: str) -> int:
        """How often each channel of a view goes over the graph."""
        return len(self.contents.views[name].steps)

    def stored_bytes(self, name: str) -> int:
        view, group = self.contents.views[name], self.grid["group_channels"]
        values = self.contents.rows * view.terms * -(-view.channels // group) * group
        return values * (2 if view.dtype == "float16" else 4)

    def checkpoint_bytes(self, plan: BlockPlan, workers: int) -> int:
        """The disk that one checkpoint of every running task takes."""
        return 0

    def temporary_bytes(self, plan: BlockPlan, workers: int) -> int:
        """The disk that it needs beside the store and the checkpoints."""
        return 0

    def advice(self, plan: BlockPlan, process_bytes: int) -> str:
        """A sentence for the plan's description, if a setting would make this much faster."""
        return ""

    # New nodes and verify

    @classmethod
    def new_node_rule(cls, wanted: WantedView, known: KnownNodes) -> NewNodeRule:
        """Ask `known` for tables, and return what makes the view of new nodes from them."""
        raise _no_rule(wanted.view, "node")

    @classmethod
    def new_row_rule(cls, wanted: WantedView, known: KnownNodes) -> NewRowRule:
        """The same for new rows of a label table, such as a payment that is being made."""
        raise _no_rule(wanted.view, "row")

    @abstractmethod
    def audit(self, store: StoreFolder, has_graph: bool) -> Iterator[Finding]:
        """Check the stored views against their definition, without the code that made them."""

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
    def title(self) -> str:
        """The name under which its stage reports progress and time."""
        return self.first.stage


def _no_rule(view: View, what: str) -> InputError:
    return InputError(
        f"The run reads the view {view.name}, which cannot be made for one new {what}. Precompute "
        f"the new {what}s with --like and use `predict`, or train without that view."
    )
