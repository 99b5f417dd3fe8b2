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
from polyprep.models.mlp.contest import Contest
from polyprep.models.mlp.defaults import MlpRecipe, choose_recipe, search_space
from polyprep.models.mlp.fitting import Gathered, MlpFit
from polyprep.models.mlp.many_views import make_network
from polyprep.models.mlp.model import Mlp
from polyprep.models.mlp.network import Network
from polyprep.models.mlp.placement import SMALLER_STEP, place_rows
from polyprep.models.mlp.rows import RowRequest, RowSource
from polyprep.models.mlp.scaling import measure_scaling
from polyprep.nn.bases import find_basis
from polyprep.runs.checksums import DamagedRunError, pack_arrays, read_checkpoint, write_checkpoint
from polyprep.runs.models import CHECKPOINT, CHOSEN, MODEL, ModelFolder, SavedModel
from polyprep.runs.saving import digest
from polyprep.settings.train import TrainSettings

_CHECKPOINT_SHARE = 0.05  # of the time, at most: epochs of milliseconds are not all saved


class MlpTrainer(Trainer):
    recipes = (MlpRecipe,)

    def __init__(self, data: TrainingData, settings: TrainSettings, views: list[str]) -> None:
        super().__init__(data, settings, views)
        store, self.views = data.examples.store, data.examples.views(views, settings.order)
        basis = store.view(views[0]).basis
        self._recipe = recipe = choose_recipe(settings, basis, self.views, data.sizes[0])
        self.recipe = recipe.as_dict()
        self._polynomials = data.examples.polynomials(self.views)
        if (recipe.basis != basis or recipe.is_pagerank) and not find_basis(store.basis).adaptive:
            asked = "--alpha pagerank" if recipe.is_pagerank else f"--basis {recipe.basis}"
            raise InputError(
                f"{store.path} holds {store.basis} vectors, which cannot give {asked}. "
                "Precompute with --basis optbasis, which serves them all."
            )
        self._gathered: Gathered | None = None
        self._place([Input(store.view(v.name), v.terms) for v in self.views], quiet).close()

    def fit(self, seed: SeedData, folder: ModelFolder | None, title: str) -> Fitted:
        with borrow_torch(self.data.device, self.settings.threads, f"Try to {SMALLER_STEP}."):
            contest = Contest([self.start(seed, recipe=each) for each in self._recipe.contenders()])
            if folder is not None:
                self._resume(contest, folder, title)
            self.data.report(title, contest.stopping, contest.winner.stopping)
            due = 0.0
            while contest.running:
                contest.next_epoch()
                if folder is not None and (started := time.monotonic()) >= due:
                    write_checkpoint(folder.path / CHECKPOINT, contest.state())
                    folder.write_history(contest.winner.stopping.history)
                    due = started + (time.monotonic() - started) / _CHECKPOINT_SHARE
                self.data.report(title, contest.stopping, contest.winner.stopping)
            return self._finish(contest.winner)

    def start(
        self, seed: SeedData, rows: RowSource | None = None, recipe: MlpRecipe | None = None
    ) -> MlpFit:
        """A network before its first epoch. `rows` replace those that --memory allows."""
        gathered = self._gather(seed)
        return MlpFit(
            self.data,
            lambda: self._network(recipe or self._recipe),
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

    def _network(self, recipe: MlpRecipe) -> Network:
        info, rows = self.data.examples.info, self.data.sizes[0]
        return make_network(recipe, self.views, self._polynomials, info, rows)

    def _gather(self, seed: SeedData) -> Gathered:
        """Seeds share their rows, unless they have label views of their own."""
        examples, inputs = self.data.examples, list(seed.inputs(self.views).values())
        marks, rows = [source.view.fingerprint for source in inputs], examples.rows
        if examples.times is not None:  # later rows must not shape the model, even by their scale
            rows = rows[seed.split.train]
            marks.append(digest(rows))
        if self._gathered is None or self._gathered.fingerprints != marks:
            self.close()
            scalings = [measure_scaling(source, rows) for source in inputs]
            if len(inputs) > 1:
                scalings = [scaling.levelled() for scaling in scalings]
            self._gathered = Gathered(marks, scalings, self._place(inputs, self.data.progress))
        return self._gathered

    def _place(self, inputs: list[Input], progress: Progress) -> RowSource:
        data, batch_size = self.data, min(self._recipe.batch_size, max(self.data.sizes))
        with torch.device("meta"):
            network = self._network(self._recipe)
        scores = 4 * network.objective.outputs * (data.sizes[1] + data.sizes[2])
        step_bytes = network.step_bytes(batch_size, data.device) + scores
        step_bytes += (len(self._recipe.contenders()) - 1) * network.step_bytes(0, data.device)
        request = RowRequest(inputs, data.examples.rows, progress)
        scratch = scratch_folder(self.settings, data.examples.store)
        return place_rows(request, data.device, data.headroom, scratch, batch_size, step_bytes)

    def _resume(self, contest: Contest, folder: ModelFolder, title: str) -> None:
        if not (checkpoint := folder.path / CHECKPOINT).exists():
            return
        try:
            contest.restore(read_checkpoint(checkpoint))
        except DamagedRunError:
            self.data.progress(Notice(f"{checkpoint} is damaged, so {title} starts again.", True))
        else:
            done = len(contest.stopping.history)
            self.data.progress(Notice(f"Resuming {title} after epoch {done}."))

    def _finish(self, fit: MlpFit) -> Fitted:
        """Test rows are scored once, with the model that validation chose."""
        fit.restore_best()
        stopping, sampler, alpha = fit.stopping, fit.sampler, fit.network.recipe.alpha
        truth, scores = self.data.examples.labels[fit.split.valid], fit.scores(sampler.valid)
        if fit.network.objective.calibrate(torch.from_numpy(scores), torch.from_numpy(truth)):
            scores = fit.scores(sampler.valid)
        chosen = {} if alpha == self._recipe.alpha else {CHOSEN: {"alpha": alpha}}
        saved = SavedModel(
            files={MODEL: pack_arrays(fit.network.arrays())},
            history=stopping.history,
            best_epoch=stopping.best.epoch,
            filter=fit.network.head.filter(),
            details={"importance": fit.importance()} | chosen,
        )
        test_scores = fit.scores(sampler.test) if sampler.test else None
        return Fitted(saved, self.data.scorer.score(truth, scores), scores, test_scores)


TRAINER = MlpTrainer
