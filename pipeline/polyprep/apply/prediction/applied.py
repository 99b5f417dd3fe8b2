"""Applying a trained run to a store, a bounded number of rows at a time."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.apply.prediction.predictions import RowKeys
from polyprep.apply.prediction.predictor import Predictor
from polyprep.apply.prediction.seeds import SeedSplits
from polyprep.apply.prediction.selection import ChosenNodes, in_steps
from polyprep.core.errors import InputError
from polyprep.core.events import Advance, Notice, Progress
from polyprep.core.files import Location
from polyprep.core.sizes import MIB
from polyprep.inputs.transforms import Floats
from polyprep.models.learning.devices import choose_device
from polyprep.models.learning.inputs import SPAN_BYTES, Input, Values, span_bytes
from polyprep.models.learning.memory import spare_bytes
from polyprep.runs.reader import RunFolder, open_run
from polyprep.settings.apply import PredictorSettings
from polyprep.settings.resources import Resources
from polyprep.store.reader import Store, open_store

STEP_BYTES = 64 * MIB


class NodeInputs(NamedTuple):
    keys: RowKeys
    values: Values


class AppliedRun:
    def __init__(
        self, path: str | os.PathLike[str], settings: PredictorSettings, progress: Progress
    ) -> None:
        self.run = open_run(path)
        self.store = _find_store(self.run, settings.store)
        self.device, self.info = choose_device(settings.device), self.run.record.labels
        self.predictor = Predictor(self.run, self.store, self.device, settings, progress)
        self.splits = SeedSplits(self.run, self.predictor.seeds, self.store.contents.splits)
        self._settings, self._progress = settings, progress
        given = {each.name: getattr(settings, each.name, None) for each in fields(Resources)}
        self.resources, root = Resources(**given), self.store.root
        # Where temporary views and the lookup go: a service often may not write to the store.
        is_writable = not root.is_local or os.access(root.url, os.W_OK)
        self.home = root if is_writable else Location.of(self.run.path)
        if not self.predictor.same_store:
            self._warn_of_other_scaling()

    def step_rows(self, more_row_bytes: int = 0) -> int:
        """How many rows are scored at once, if each takes this much beside the models' work."""
        stored, working = self.predictor.stored_row_bytes, self.predictor.working_row_bytes
        return max(1, STEP_BYTES // (stored + working + more_row_bytes))

    def batches(
        self, nodes: ChosenNodes, step: int, task: str, filters: Floats | None = None
    ) -> Generator[NodeInputs, None, None]:
        """The keys and the models' inputs for `nodes`, `step` at a time.

        If the store did not keep them all, the graph is streamed again. `filters` then keeps less:
        only those sums of the first input's terms.
        """
        spare = span_bytes(spare_bytes(self._settings, 2 * (SPAN_BYTES + STEP_BYTES), ""))
        rows, done = nodes.places if nodes.are_rows else range(len(nodes.places)), 0
        store = self.store
        with self._inputs_at(nodes, filters) as inputs:
            span_rows = spare // sum(each.row_bytes for each in inputs.values())
            chunk_rows = max(each.view.chunk_rows for each in inputs.values())
            self._progress(Advance(task, 0, len(rows), "rows"))
            for span, steps in in_steps(rows, chunk_rows, span_rows, step):
                places = np.asarray(nodes.places[done : done + len(span)])
                keys = store.row_keys(places) if nodes.are_rows else {"id": store.ids_at(places)}
                values = {key: each.read(span) for key, each in inputs.items()}
                for part in steps:
                    yield NodeInputs(_rows(keys, part), _rows(values, part))
                done += len(span)
                self._progress(Advance(task, done, len(rows), "rows"))

    @contextmanager
    def _inputs_at(self, nodes: ChosenNodes, filters: Floats | None) -> Iterator[dict[str, Input]]:
        store, inputs = self.store, self.predictor.inputs
        if nodes.are_rows:
            yield inputs
            return
        from polyprep.engine.remaking import Remake, remade_views

        target, labels = store.contents.target, self.predictor.training_labels
        wanted = [
            Remake(each.view, target, len(each.view.steps), each.terms, training=labels(key))
            for key, each in inputs.items()
        ]
        wanted[0] = replace(wanted[0], filters=filters)
        positions = None if len(nodes.places) == store.nodes else np.asarray(nodes.places)
        with remade_views(
            store, wanted, positions, self.home, self.resources, self._progress
        ) as views:
            yield {key: Input(view, view.terms) for key, view in zip(inputs, views, strict=True)}

    def _warn_of_other_scaling(self) -> None:
        """A store that was not made with --like is standardised by its own means and spreads."""
        views = (self.store.view(view.name) for view in self.run.record.views)
        signals = (self.store.contents.signals[view.signal] for view in views)
        if any(each.transform in ("standardize", "log") and not each.scaling for each in signals):
            text = (
                f"{self.store.path} is standardised by its own means and spreads, and not by the "
                "run's, which moves the scores of unchanged nodes too. Make it with `polyprep "
                f"precompute --like {self.run.path}`, which also reports drift."
            )
            self._progress(Notice(text, warning=True))


def _rows(arrays: dict[str, NDArray[Any]], rows: slice) -> dict[str, NDArray[Any]]:
    return {name: each[rows] for name, each in arrays.items()}


def _find_store(run: RunFolder, given: str | None) -> Store:
    trained_on = run.store_facts()["path"]
    if given is None and not Location.of(trained_on).exists():
        raise InputError(
            f"The run was trained on {trained_on}, which is no longer there. Name a --store."
        )
    return open_store(given or trained_on)
