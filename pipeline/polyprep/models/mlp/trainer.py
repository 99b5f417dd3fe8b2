"""`train --model mlp`, the default."""

import time
from dataclasses import replace
from typing import Any

import torch

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress, quiet
from polyprep.models.learning.devices import borrow_torch
from polyprep.models.learning.examples import SeedData
from polyprep.models.learning.inputs import Input
from polyprep.models.learning.kinds import Fitted, Model, ModelSource, Trainer, TrainingData
from polyprep.models.learning.memory import scratch_folder
from polyprep.models.mlp.defaults import MlpRecipe, choose_recipe, search_space
from polyprep.models.mlp.fitting import Gathered, MlpFit
from polyprep.models.mlp.many_views import make_network
from polyprep.models.mlp.model import Mlp
from polyprep.models.mlp.network import Network
from polyprep.models.mlp.placement import SMALLER_STEP, place_rows
from polyprep.models.mlp.rows import RowSource, Wanted
from polyprep.models.mlp.scaling import measure_scaling
from polyprep.nn.bases import find_basis
from polyprep.runs.checksums import DamagedRunError, pack_arrays, read_checkpoint, write_checkpoint
from polyprep.runs.models import CHECKPOINT, MODEL, ModelFolder, SavedModel
from polyprep.settings.train import TrainSettings

_CHECKPOINT_SHARE = 0.05  # of the time, at most: epochs of milliseconds are not all saved


class MlpTrainer(Trainer):
    recipes = (MlpRecipe,)

    def __init__(self, data: TrainingData, settings: TrainSettings, views: list[str]) -> None:
        super().__init__(data, settings, views)
        store, self.views = data.examples.store, data.examples.views(views, settings.order)
        self._recipe = recipe = choose_recipe(settings, store.basis, self.views, data.sizes[0])
        self.recipe = recipe.as_dict()
        self._polynomials = data.examples.polynomials(self.views)
        if recipe.basis not in (None, store.basis) and not find_basis(store.basis).adaptive:
            raise InputError(
                f"{store.path} holds {store.basis} vectors, which cannot give --basis "
                f"{recipe.basis}. Precompute with --basis optbasis, which serves them all."
            )
        self._gathered: Gathered | None = None
        self._place([Input(store.view(v.name), v.terms) for v in self.views], quiet).close()

    def fit(self, seed: SeedData, folder: ModelFolder | None, title: str) -> Fitted:
        with borrow_torch(self.data.device, self.settings.threads, f"Try to {SMALLER_STEP}."):
            fit = self.start(seed)
            if folder is not None:
                self._resume(fit, folder, title)
            self.data.report(title, fit.stopping)
            due = 0.0
            for _ in fit.epochs():
                if folder is not None and (started := time.monotonic()) >= due:
                    write_checkpoint(folder.path / CHECKPOINT, fit.state())
                    folder.write_history(fit.stopping.history)
                    due = started + (time.monotonic() - started) / _CHECKPOINT_SHARE
                self.data.report(title, fit.stopping)
            return self._finish(fit)

    def start(self, seed: SeedData, rows: RowSource | None = None) -> MlpFit:
        """A model before its first epoch. `rows` take the place of those that --memory allows."""
        gathered = self._gather(list(seed.inputs(self.views).values()))
        return MlpFit(
            self.data,
            self._network,
            gathered if rows is None else replace(gathered, rows=rows),
            seed,
            self.settings.class_weight,
        )

    @classmethod
    def load(cls, source: ModelSource) -> list[tuple[float, Model]]:
        return [(1.0, Mlp(source))]

    def search_space(self) -> dict[str, Any]:
        return search_space(self._recipe, self.data.examples.store.basis)

    def close(self) -> None:
        if self._gathered is not None:
            self._gathered.rows.close()
            self._gathered = None

    def _network(self) -> Network:
        info, rows = self.data.examples.info, self.data.sizes[0]
        return make_network(self._recipe, self.views, self._polynomials, info, rows)

    def _gather(self, inputs: list[Input]) -> Gathered:
        """Seeds share their rows, unless they have label views of their own."""
        marks = [source.view.fingerprint for source in inputs]
        if self._gathered is None or self._gathered.fingerprints != marks:
            self.close()
            scalings = [measure_scaling(source, self.data.examples.rows) for source in inputs]
            if len(inputs) > 1:
                scalings = [scaling.levelled() for scaling in scalings]
            self._gathered = Gathered(marks, scalings, self._place(inputs, self.data.progress))
        return self._gathered

    def _place(self, inputs: list[Input], progress: Progress) -> RowSource:
        data, batch_size = self.data, min(self._recipe.batch_size, max(self.data.sizes))
        with torch.device("meta"):
            network = self._network()
        scores = 4 * network.objective.outputs * (data.sizes[1] + data.sizes[2])
        step_bytes = network.step_bytes(batch_size, data.device) + scores
        wanted = Wanted(inputs, data.examples.rows, progress)
        scratch = scratch_folder(self.settings, data.examples.store)
        return place_rows(wanted, data.device, data.headroom, scratch, batch_size, step_bytes)

    def _resume(self, fit: MlpFit, folder: ModelFolder, title: str) -> None:
        if not (checkpoint := folder.path / CHECKPOINT).exists():
            return
        try:
            fit.restore(read_checkpoint(checkpoint))
        except DamagedRunError:
            self.data.progress(Notice(f"{checkpoint} is damaged, so {title} starts again.", True))
        else:
            self.data.progress(Notice(f"Resuming {title} after epoch {len(fit.stopping.history)}."))

    def _finish(self, fit: MlpFit) -> Fitted:
        """Test rows are scored once, with the model that validation chose."""
        stopping, sampler = fit.stopping, fit.sampler
        saved = SavedModel(
            files={MODEL: pack_arrays(fit.best)},
            history=stopping.history,
            best_epoch=stopping.best.epoch,
            filter=fit.network.head.filter(),
            details={"importance": fit.importance()},
        )
        test_scores = fit.evaluate(sampler.test)[1] if sampler.test else None
        return Fitted(saved, stopping.best.valid, fit.evaluate(sampler.valid)[1], test_scores)


TRAINER = MlpTrainer
