"""What the operators of row views share: their records, their plan and their stage."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Singles
from polyprep.core.files import fingerprint
from polyprep.core.machine import Machine
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.grids import Grid, row_view_grid
from polyprep.store.rows import Rows, stored_rows
from polyprep.store.tasks import Phase
from polyprep.views.backends.plan import BlockPlan
from polyprep.views.operators.findings import Finding
from polyprep.views.operators.operator import Operator, Site, ViewSpec
from polyprep.views.rows.lookup import Lookup
from polyprep.views.rows.stage import MOST_TASK_UNITS, RowStage

_SORTING_ROW_BYTES, _QUERY_ROW_BYTES = 56, 56
_AUDITED_ROWS = 24


@dataclass(frozen=True)
class RowOperator(Operator):
    """Its views come from a `Lookup` each, and its unit is a range of rows."""

    @classmethod
    @abstractmethod
    def lookup(cls, store: StoreFolder, name: str) -> Lookup:
        """What gives the view `name` at any rows."""

    @classmethod
    def cut(cls, rows: int, channels: int, group_channels: int) -> tuple[Grid, int]:
        grid = row_view_grid(rows, channels)
        return grid, math.ceil(rows / grid["unit_rows"])

    def reader_bytes(self) -> int:
        """What one of its lookups' readers holds."""
        return 0

    def expected(self, store: StoreFolder, name: str, rows: Rows) -> Singles:
        """The view at a few rows, for `verify`."""
        return self.lookup(store, name).at(rows)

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

    def phases(self, site: Site, plan: BlockPlan) -> Iterator[Phase]:
        for name, view in self.views.items():
            lookup = self.lookup(site.store, name)
            yield from RowStage(site.store, view, lookup, name, plan.threads).phases()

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
    def unit_values(self) -> int:
        return min(self.grid["unit_rows"], self.contents.rows) * self.first.channels

    @property
    def _task_bytes(self) -> int:
        rows = min(MOST_TASK_UNITS * self.grid["unit_rows"], self.contents.rows)
        return 12 * self.unit_values + _QUERY_ROW_BYTES * rows + self.reader_bytes()


def with_row_view(
    contents: Contents, spec: ViewSpec, operator: str, channel_names: list[str], *inputs: object
) -> Contents:
    """`contents` and a row view, whose values depend on `inputs` and on the rows."""
    state = fingerprint(spec.name, contents.kept, channel_names, spec.parameters, inputs)
    view = spec.record(operator, len(channel_names), "float32", state)
    grid, units = RowOperator.cut(contents.rows, view.channels, view.channels)
    return contents.with_view(spec.name, replace(view, channel_names=channel_names), grid, units)


def _differ(found: Singles, expected: Singles) -> NDArray[np.bool_]:
    """By row. A sum that cancels is judged against the size of its channel."""
    slack = 1e-4 * abs(expected) + 1e-6 * abs(expected).max(axis=0) + 1e-9
    return np.asarray(~(abs(found - expected) <= slack).all(axis=1))
