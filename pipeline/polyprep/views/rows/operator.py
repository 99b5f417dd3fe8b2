"""What the operators of row views share: their records, their plan and their stage."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from polyprep.core.files import fingerprint
from polyprep.core.machine import Machine
from polyprep.store.contents import VIEW, Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.grids import row_view_grid
from polyprep.store.records import ViewRecord
from polyprep.store.rows import Rows, stored_rows
from polyprep.store.tasks import Phase, Stage
from polyprep.views.backends.plan import BlockPlan
from polyprep.views.operators.findings import Finding
from polyprep.views.operators.operator import Operator, Site, ViewSpec
from polyprep.views.rows.lookup import Lookup, Values
from polyprep.views.rows.stage import MOST_TASK_UNITS, RowStage

_SORTING_ROW_BYTES, _QUERY_ROW_BYTES = 56, 56
_AUDITED_ROWS = 24


@dataclass(frozen=True)
class RowOperator(Operator):
    @classmethod
    @abstractmethod
    def lookup(cls, stages: StoreFolder, name: str) -> Lookup:
        """What gives the view `name` at any rows."""

    def reader_bytes(self) -> int:
        """What one of its lookups' readers holds."""
        return 0

    def expected(self, stages: StoreFolder, name: str, rows: Rows) -> Values:
        """The view at a few rows, for `verify`."""
        return self.lookup(stages, name).at(rows)

    @classmethod
    def matrices(cls, contents: Contents, view: ViewRecord) -> list[str | None]:
        return []

    def passes(self, name: str) -> int:
        return 1

    def least_memory(self, process_bytes: int) -> int:
        rows = self.contents.rows
        sorting = _SORTING_ROW_BYTES * rows if self._shuffles else 0
        return process_bytes + max(self._task_bytes, sorting)

    def plan(self, machine: Machine, process_bytes: int) -> BlockPlan | None:
        if machine.memory_bytes < (least := self.least_memory(process_bytes)):
            return None
        threads = min(machine.threads, (machine.memory_bytes - process_bytes) // self._task_bytes)
        return BlockPlan(
            block_channels=self.first.channels,
            threads=threads,
            holds_graph=False,
            peak_memory_bytes=max(least, process_bytes + threads * self._task_bytes),
            block_bytes=0,
        )

    def tasks_at_once(self, plan: BlockPlan) -> int:
        return plan.threads

    def temporary_bytes(self, plan: BlockPlan, workers: int) -> int:
        return self._shuffles * (self.stored_bytes(self.names[0]) + 28 * self.contents.rows)

    def stage(self, site: Site, plan: BlockPlan, checkpoints: int) -> Stage:
        stages = [
            RowStage(site.stages, view, self.lookup(site.stages, name), name, plan.threads)
            for name, view in self.views.items()
        ]
        return _OneAfterAnother(stages)

    def audit(self, store: StoreFolder, has_graph: bool) -> Iterator[Finding]:
        check = self.first.operator
        if not has_graph:
            yield Finding(check, "it needs the input's copy, which has been cleaned", None)
            return
        places = np.unique(np.linspace(0, store.rows - 1, _AUDITED_ROWS).astype(np.int64))
        rows, wrong = stored_rows(store, places), set[tuple[str, int]]()
        for name, view in self.views.items():
            expected = self.expected(store, name, rows)
            differs = _differ(store.view(name).read(rows=places)[:, 0], expected)
            wrong |= {(view.stage, int(u)) for u in places[differs] // self.grid["unit_rows"]}
        yield Finding(check, f"{len(places)} rows of {', '.join(self.names)}", sorted(wrong))

    @property
    def _shuffles(self) -> bool:
        return self.contents.row_table is not None

    @property
    def _task_bytes(self) -> int:
        rows = min(self.grid["unit_rows"], self.contents.rows)
        queries = _QUERY_ROW_BYTES * min(MOST_TASK_UNITS * rows, self.contents.rows)
        return 12 * rows * self.first.channels + queries + self.reader_bytes()


@dataclass(frozen=True)
class _OneAfterAnother:
    stages: list[RowStage]

    def phases(self) -> Iterator[Phase]:
        for stage in self.stages:
            yield from stage.phases()


def with_row_view(
    contents: Contents, name: str, spec: ViewSpec, channel_names: list[str], *state: object
) -> Contents:
    """`contents` and a row view, whose values depend on `state` and on the rows."""
    view = ViewRecord(
        signal=spec.signal,
        operator=spec.operator,
        steps=list(spec.steps),
        stage=f"{VIEW}:{name}",
        terms=1,
        channels=len(channel_names),
        channel_names=channel_names,
        dtype="float32",
        parameters=spec.parameters or {},
        fingerprint=fingerprint(name, contents.kept, channel_names, spec.parameters, state),
    )
    grid = row_view_grid(contents.rows, view.channels)
    units = -(-contents.rows // grid["unit_rows"])
    contents = contents.with_stage(view.stage, view.fingerprint, grid, units)
    return replace(contents, views=contents.views | {name: view})


def _differ(found: Values, expected: Values) -> NDArray[np.bool_]:
    """By row. A sum that cancels is judged against the size of its channel."""
    slack = 1e-4 * abs(expected) + 1e-6 * abs(expected).max(axis=0) + 1e-9
    return np.asarray(~(abs(found - expected) <= slack).all(axis=1))
