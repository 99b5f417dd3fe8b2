"""Applying a trained run to a store, and saying how that store differs from the training one."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.apply.prediction.predictor import Predictor
from polyprep.apply.prediction.selection import ChosenNodes, in_steps
from polyprep.core.errors import InputError
from polyprep.core.events import Advance, Notice, Progress
from polyprep.core.files import Location
from polyprep.core.sizes import MIB
from polyprep.models.learning.devices import choose_device
from polyprep.models.learning.inputs import SPAN_BYTES, Input, Values, span_bytes
from polyprep.models.learning.memory import spare_bytes
from polyprep.runs.reader import RunFolder, open_run
from polyprep.settings.predict import AppliedRunSettings
from polyprep.settings.resources import Resources
from polyprep.store.polynomials import Floats
from polyprep.store.reader import Store, open_store

STEP_BYTES = 64 * MIB
_DRIFT = 0.1  # of a column's spread
_GROWTH = 10


class NodeInputs(NamedTuple):
    ids: NDArray[Any]
    values: Values


class AppliedRun:
    def __init__(
        self, path: str | os.PathLike[str], settings: AppliedRunSettings, progress: Progress
    ) -> None:
        self.run = open_run(path)
        self.store = _find_store(self.run, settings.store)
        self.device, self.info = choose_device(settings.device), self.run.record.labels
        seeds = None if settings.seed is None else [settings.seed]
        self.predictor = Predictor(
            self.run, self.store, self.device, seeds=seeds, resources=settings, progress=progress
        )
        self._settings, self._progress = settings, progress
        given = {each.name: getattr(settings, each.name, None) for each in fields(Resources)}
        self.resources, root = Resources(**given), self.store.root
        # Where temporary views and the lookup go: a service often may not write to the store.
        is_writable = not root.is_local or os.access(root.url, os.W_OK)
        self.home = root if is_writable else Location.of(self.run.path)
        if not self.predictor.same_store:
            self._note_changes()

    def step_rows(self, more_row_bytes: int = 0) -> int:
        """How many rows are scored at once, if each takes this much beside the models' work."""
        stored, working = self.predictor.stored_row_bytes, self.predictor.working_row_bytes
        return max(1, STEP_BYTES // (stored + working + more_row_bytes))

    def batches(
        self, nodes: ChosenNodes, step: int, task: str, filters: Floats | None = None
    ) -> Generator[NodeInputs, None, None]:
        """The ids and the models' inputs for `nodes`, `step` at a time.

        If the store did not keep them all, the graph is streamed again. `filters` then keeps less:
        only those sums of the first input's terms.
        """
        spare = span_bytes(spare_bytes(self._settings, 2 * (SPAN_BYTES + STEP_BYTES), ""))
        rows, done = nodes.places if nodes.are_rows else range(len(nodes.places)), 0
        with self._inputs_at(nodes, filters) as inputs:
            span_rows = spare // sum(each.row_bytes for each in inputs.values())
            chunk_rows = max(each.view.chunk_rows for each in inputs.values())
            self._progress(Advance(task, 0, len(rows), "rows"))
            for span, steps in in_steps(rows, chunk_rows, span_rows, step):
                places = np.asarray(nodes.places[done : done + len(span)])
                ids = self.store.ids_of(places) if nodes.are_rows else self.store.ids_at(places)
                values = {key: each.read(span) for key, each in inputs.items()}
                for part in steps:
                    yield NodeInputs(ids[part], {key: each[part] for key, each in values.items()})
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

    def _note_changes(self) -> None:
        spectral = [view.name for view in self.run.record.views if view.is_spectral]
        if not spectral or spectral[0] not in self.predictor.conversions:
            return
        if (view := self.store.spectral_view(spectral[0])).frozen:
            self._note_soaring(view.name)  # `precompute --like` has reported any other drift
            return
        like = f"`polyprep precompute --like {self.run.path}`"
        self._progress(Notice("The run was trained on other vectors, so its filter is converted."))
        old = self.run.store_arrays()
        offset, scale = old["offset"], old["scale"]  # 1/spread, and 0 in a constant column
        moved = abs(view.offset - offset) * scale > _DRIFT
        if drifted := np.count_nonzero(moved | (abs(view.scale - scale) > _DRIFT * view.scale)):
            text = (
                "Each store is standardised by its own means and spreads, and these differ from "
                f"the run's by over {_DRIFT:.0%} in {drifted:,} columns, which moves the scores "
                f"of unchanged nodes too. Make the store with {like}, which keeps the run's."
            )
            self._progress(Notice(text, warning=True))
        # A polynomial soars at eigenvalues that the training graph did not have.
        growth = self.predictor.growth()
        if unlike := np.count_nonzero((growth > _GROWTH) | ((growth > 0) & (growth < 1 / _GROWTH))):
            text = (
                f"After the filter, {unlike:,} of {view.channels:,} columns are over {_GROWTH} "
                "times larger or smaller than in training, so the scores may be far off. Their "
                f"units have changed, or the graph is unlike the old one. {like} says which. "
                "Consider training again."
            )
            self._progress(Notice(text, warning=True))

    def _note_soaring(self, view: str) -> None:
        sizes = np.einsum("kkc->kc", self.predictor.conversions[view].matrix)
        if count := np.count_nonzero(sizes.max(0) > _GROWTH * np.maximum(sizes[0], 1)):
            text = (
                f"In {count:,} of {sizes.shape[1]:,} columns, far hops are over {_GROWTH} times "
                "larger than in training, and are capped. That is usual for rare words and "
                "categories. If it is most columns, the graph has changed: train again."
            )
            self._progress(Notice(text, warning=2 * count > sizes.shape[1]))


def _find_store(run: RunFolder, given: str | None) -> Store:
    trained_on = run.store_facts()["path"]
    if given is None and not Location.of(trained_on).exists():
        raise InputError(
            f"The run was trained on {trained_on}, which is no longer there. Name a --store."
        )
    return open_store(given or trained_on)
