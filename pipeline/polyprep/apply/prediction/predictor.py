"""A trained run on one store: its models, what they read, and their scores."""

import os
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from polyprep.apply.prediction.batches import Batch, ChosenNodes, rows_of, steps
from polyprep.apply.prediction.conversion import Conversion
from polyprep.apply.prediction.other_stores import check_refitting, is_writable, with_labels_of_seed
from polyprep.apply.prediction.seeds import SeedSplits, chosen_seeds
from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError
from polyprep.core.events import Advance, Progress
from polyprep.core.files import Location
from polyprep.core.sizes import MIB
from polyprep.models.kinds import Model, load_models
from polyprep.models.learning.devices import choose_device
from polyprep.models.learning.examples import store_with_labels
from polyprep.models.learning.inputs import SPAN_BYTES, Input, ViewValues, span_bytes, spans
from polyprep.models.learning.memory import spare_bytes
from polyprep.models.learning.metrics import Scores
from polyprep.runs.compatibility import has_training_label_views, is_training_store
from polyprep.runs.files import LABEL_VIEWS, TRAINING_LABELS
from polyprep.runs.reader import RunFolder, open_run
from polyprep.settings.apply import PredictorSettings
from polyprep.settings.resources import Resources
from polyprep.store.folder import StoreFolder
from polyprep.views.signals.labels import TrainingLabels

STEP_BYTES = 64 * MIB
T = TypeVar("T")


class Member(NamedTuple):
    """One model of one seed. A seed's score is the weighted sum of its members' scores."""

    weight: float
    model: Model
    keys: dict[str, str]  # for each view that the model reads, its key in `Predictor.inputs`

    def by_view(self, values: Mapping[str, T]) -> dict[str, T]:
        """The model's own inputs, from the predictor's."""
        return {name: values[key] for name, key in self.keys.items()}


class Predictor:
    """What `predict`, `explain`, `load_run`, `report` and `export` apply a run with.

    The store need not be the one trained on. Once made, it may be used from many threads.

    Attributes:
        members: Each seed's models.
        inputs: What to read. A key is a view's name, or `name#seed` for a label view that differs
            between seeds: each seed has those of its own training rows.
        training_labels: By key, those that an input was made of, if not the store's own.
        conversions: For the spectral views that differ from the training store's.
        home: Where temporary views and the lookup go.
    """

    def __init__(
        self, path: str | os.PathLike[str], settings: PredictorSettings, progress: Progress
    ) -> None:
        self.run = run = open_run(path)
        self.store = store = _find_store(run, settings.store)
        self.device, self.info = choose_device(settings.device), run.record.labels
        self.resources, self.progress = Resources.taken_from(settings), progress
        run.check_store(store)
        seeds = chosen_seeds(run, settings.seed)
        self.splits = SeedSplits(run, seeds, store.contents.splits)
        if not is_training_store(run.record, store):
            check_refitting(run, store, self.splits, settings.store is not None, progress)
        # A service often may not write to the store.
        self.home = store.root if is_writable(store.root) else Location.of(run.path)
        self.conversions = {
            view.name: Conversion(store.spectral_view(view.name).polynomials, view.polynomials)
            for view in run.record.views
            if view.polynomials and store.view(view.name).fingerprint != view.fingerprint
        }
        self.inputs: dict[str, Input] = {}
        self.training_labels: dict[str, TrainingLabels] = {}
        self.members = {seed: self._load(seed) for seed in seeds}
        self.row_bytes = sum(each.row_bytes for each in self.inputs.values())

    def step_rows(self, more_row_bytes: int = 0) -> int:
        """How many rows are scored at once, if each takes this much beside the models' work."""
        members = (member for members in self.members.values() for member in members)
        working = max(member.model.working_row_bytes for member in members)
        converted = 12 * sum(each.row_values for each in self.conversions.values())
        return max(1, STEP_BYTES // int(self.row_bytes + working + converted + more_row_bytes))

    def score(self, batch: Batch) -> Scores:
        """The seeds' mean score, as (rows, outputs)."""
        return self.splits.mean(self.seed_scores(batch.values), batch)

    def seed_scores(self, values: ViewValues) -> Scores:
        """Each seed's scores, as (seeds, rows, outputs)."""
        values = self.converted(values)
        scores = [
            sum(each.weight * each.model.score(each.by_view(values)) for each in members)
            for members in self.members.values()
        ]
        return np.stack(scores)

    def converted(self, values: ViewValues) -> ViewValues:
        """`values`, with each spectral view as the training store's vectors."""
        names = values.keys() & self.conversions.keys()
        return values | {n: self.conversions[n](torch.tensor(values[n])).numpy() for n in names}

    def batches(
        self, nodes: ChosenNodes, step: int, task: str, filters: Floats | None = None
    ) -> Generator[Batch, None, None]:
        """The rows of `nodes`, `step` at a time.

        If the store did not keep them all, the graph is streamed again. `filters` then keeps less:
        only those sums of the first input's terms.
        """
        spare = span_bytes(spare_bytes(self.resources, 2 * (SPAN_BYTES + STEP_BYTES), ""))
        store, rows = self.store, nodes.places if nodes.are_rows else range(len(nodes.places))
        with self._inputs_at(nodes, filters) as inputs:
            chunk_rows = max(each.view.chunk_rows for each in inputs.values())
            # A span is a whole number of steps, so that not even a last digit depends on --memory.
            span_steps = max(1, spare // sum(each.row_bytes for each in inputs.values()) // step)
            self.progress(Advance(task, 0, len(rows), "rows"))
            for span in spans(rows, chunk_rows, span_steps * step):
                places = np.asarray(nodes.places[span])
                keys = store.row_keys(places) if nodes.are_rows else {"id": store.ids_at(places)}
                values = {key: each.read(np.asarray(rows[span])) for key, each in inputs.items()}
                for part in steps(len(places), step):
                    yield Batch(rows_of(keys, part), rows_of(values, part))
                self.progress(Advance(task, span.stop, len(rows), "rows"))

    @contextmanager
    def _inputs_at(self, nodes: ChosenNodes, filters: Floats | None) -> Iterator[dict[str, Input]]:
        if nodes.are_rows:
            yield self.inputs
            return
        from polyprep.engine.remaking import Remake, remade_views

        store, target, labels = self.store, self.store.contents.target, self.training_labels
        wanted = [
            Remake(each.view, target, len(each.view.steps), each.terms, training=labels.get(key))
            for key, each in self.inputs.items()
        ]
        wanted[0] = replace(wanted[0], filters=filters)
        positions = None if len(nodes.places) == store.nodes else np.asarray(nodes.places)
        how = self.home, self.resources, self.progress
        with remade_views(store, wanted, positions, *how) as views:
            yield {key: Input(v, v.terms) for key, v in zip(self.inputs, views, strict=True)}

    def _load(self, seed: int) -> list[Member]:
        """The seed's models. What they read is added to `inputs`."""
        run, record, store, training = self.run, self.run.record, self.store, None
        models = load_models(run, seed, self.device)
        views = {view.name: view for _, model in models for view in model.views}
        if any(view.uses_labels for view in views.values()):
            store, training = self._with_labels_of(seed)
        keys, terms = {}, {view.name: view.terms for view in record.views}
        for name in views:
            view, known = store.view(name), self.inputs.get(name)
            differs = known is not None and known.view.fingerprint != view.fingerprint
            keys[name] = key = f"{name}#{seed}" if differs else name
            self.inputs.setdefault(key, Input(view, terms[name]))
            if training is not None and view.uses_labels:
                self.training_labels.setdefault(key, training)
        return [
            Member(weight, model, {view.name: keys[view.name] for view in model.views})
            for weight, model in models
        ]

    def _with_labels_of(self, seed: int) -> tuple[StoreFolder, TrainingLabels | None]:
        """The store with this seed's label views, and what they are made of if not its own."""
        run, store, how = self.run, self.store, (self.resources, self.progress)
        if not has_training_label_views(run.record, store):
            return with_labels_of_seed(run, store, seed, *how)
        saved = run.seed(seed).arrays(TRAINING_LABELS)
        training = TrainingLabels(saved["rows"], saved["labels"], self.info)
        return store_with_labels(store, training, run.path / LABEL_VIEWS, *how), training


def _find_store(run: RunFolder, given: str | None) -> StoreFolder:
    trained_on = run.store_facts()["path"]
    if given is None and not Location.of(trained_on).exists():
        raise InputError(
            f"The run was trained on {trained_on}, which is no longer there. Name a --store."
        )
    return StoreFolder.open(given or trained_on)
