"""`train --model mlp`, the default."""

import time
from typing import Any

import torch

from polyprep.core.arrays import digest
from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress, quiet
from polyprep.models.batches.placement import SMALLER_STEP, place_rows
from polyprep.models.batches.rows import RowRequest, RowSource
from polyprep.models.kinds import ModelSource, Trainer, TrainingData, WeightedModels
from polyprep.models.learning.devices import borrow_torch
from polyprep.models.learning.examples import SeedData
from polyprep.models.learning.inputs import Input
from polyprep.models.learning.memory import scratch_folder
from polyprep.models.learning.objective import Objective
from polyprep.models.mlp.contest import Contest
from polyprep.models.mlp.fitting import MlpFit, seed_torch
from polyprep.models.mlp.many_views import make_network
from polyprep.models.mlp.model import Mlp
from polyprep.models.mlp.recipe import MlpRecipe, choose_recipe, search_space
from polyprep.models.mlp.scaling import Scaling, measure_scalings
from polyprep.nn.bases import find_basis
from polyprep.runs.files import (
    CHECKPOINT,
    MODEL,
    DamagedRunError,
    pack_arrays,
    read_checkpoint,
    write_checkpoint,
)
from polyprep.runs.models import Fitted
from polyprep.runs.records import Outcome
from polyprep.settings.train import TrainSettings

_CHECKPOINT_SHARE = 0.05  # of the time, at most: epochs of milliseconds are not all saved


class MlpTrainer(Trainer):
    options = MlpRecipe.names()

    def __init__(self, data: TrainingData, settings: TrainSettings, views: list[str]) -> None:
        super().__init__(data, settings, views)
        store = data.examples.store
        basis = store.view(views[0]).basis
        self._recipe = recipe = choose_recipe(settings, basis, self.views, data.sizes[0])
        self.recipe = recipe.as_dict()
        if (recipe.basis != basis or recipe.is_pagerank) and not find_basis(
            store.contents.basis
        ).adaptive:
            asked = "--alpha pagerank" if recipe.is_pagerank else f"--basis {recipe.basis}"
            raise InputError(
                f"{store.path} holds {store.contents.basis} vectors, which cannot give {asked}. "
                "Precompute with --basis optbasis, which serves them all."
            )
        # Fingerprints of what the last seed read, its rows, and their scalings.
        self._gathered: tuple[list[str], RowSource, list[Scaling]] | None = None
        # This reads no row, and refuses now if there is no room for them.
        self._place([Input(store.view(v.name), v.terms) for v in self.views], quiet).close()

    def fit(self, seed: SeedData) -> Fitted:
        way_out = f"Use --device cpu, or {SMALLER_STEP}."
        with borrow_torch(self.data.device, self.settings.threads, way_out):
            contest = Contest([self.start(seed, recipe=each) for each in self._recipe.contenders()])
            self._resume(contest, seed)
            self.data.progress(contest.advance(seed.title))
            due = 0.0
            while contest.running:
                contest.next_epoch()
                if seed.folder is not None and (started := time.monotonic()) >= due:
                    write_checkpoint(seed.folder.path / CHECKPOINT, contest.state())
                    seed.folder.write_history(contest.winner.stopping.history)
                    due = started + (time.monotonic() - started) / _CHECKPOINT_SHARE
                self.data.progress(contest.advance(seed.title))
            return self._finish(contest.winner)

    def start(
        self, seed: SeedData, rows: RowSource | None = None, recipe: MlpRecipe | None = None
    ) -> MlpFit:
        """A network before its first epoch. `rows` replace those that --memory allows."""
        placed, scalings = self._gather(seed)
        seed_torch(seed.seed, 0)
        recipe, training_rows = recipe or self._recipe, self.data.sizes[0]
        network = make_network(recipe, self.views, self.objective(seed), training_rows)
        for head, scaling in zip(network.heads, scalings, strict=True):
            head.rescale(scaling)
        return MlpFit(self.data, seed, network, rows or placed)

    @classmethod
    def load(cls, source: ModelSource) -> WeightedModels:
        return [(1.0, Mlp(source))]

    def search_space(self) -> dict[str, Any]:
        return search_space(self._recipe, self.data.examples.store.contents.basis)

    def close(self) -> None:
        if self._gathered is not None:
            self._gathered[1].close()
            self._gathered = None

    def _gather(self, seed: SeedData) -> tuple[RowSource, list[Scaling]]:
        """Seeds share their rows, unless they have label views of their own."""
        examples, inputs = self.data.examples, list(seed.inputs(self.views).values())
        fingerprints, rows = [source.view.fingerprint for source in inputs], examples.rows
        if examples.times is not None:  # later rows must not shape the model, even by their scale
            rows = rows[seed.split.train]
            fingerprints.append(digest(rows))
        if self._gathered is None or self._gathered[0] != fingerprints:
            self.close()
            scalings = measure_scalings(inputs, rows)
            self._gathered = fingerprints, self._place(inputs, self.data.progress), scalings
        return self._gathered[1:]

    def _place(self, inputs: list[Input], progress: Progress) -> RowSource:
        data, batch_size = self.data, min(self._recipe.batch_size, max(self.data.sizes))
        with torch.device("meta"):
            network = make_network(self._recipe, self.views, Objective(data.examples.info))
        scores = 4 * network.objective.outputs * (data.sizes[1] + data.sizes[2])
        step_bytes = network.step_bytes(batch_size, data.device) + scores
        step_bytes += (len(self._recipe.contenders()) - 1) * network.step_bytes(0, data.device)
        request = RowRequest(inputs, data.examples.rows, progress)
        scratch = scratch_folder(self.settings, data.examples.store)
        return place_rows(request, data.device, data.headroom, scratch, batch_size, step_bytes)

    def _resume(self, contest: Contest, seed: SeedData) -> None:
        if seed.folder is None or not (checkpoint := seed.folder.path / CHECKPOINT).exists():
            return
        try:
            contest.restore(read_checkpoint(checkpoint))
        except DamagedRunError:
            text = f"{checkpoint} is damaged, so {seed.title} starts again."
            self.data.progress(Notice(text, warning=True))
        else:
            done = contest.advance(seed.title).done
            self.data.progress(Notice(f"Resuming {seed.title} after epoch {done}."))

    def _finish(self, fit: MlpFit) -> Fitted:
        """Test rows are scored once, with the model that validation chose."""
        network, sampler = fit.network, fit.sampler
        network.load_arrays(fit.best)
        scores = fit.evaluate(sampler.valid)[1].numpy(force=True)
        if network.objective.calibrate(scores, self.data.examples.labels[fit.split.valid]):
            scores = fit.evaluate(sampler.valid)[1].numpy(force=True)
        details = Outcome(importance=fit.importance())
        if (alpha := network.recipe.alpha) and alpha != self._recipe.alpha:
            details["chosen"] = {"alpha": alpha}
        return Fitted(
            files={MODEL: pack_arrays(network.arrays())},
            valid_scores=scores,
            test_scores=fit.evaluate(sampler.test)[1].numpy(force=True) if sampler.test else None,
            history=fit.stopping.history,
            best_epoch=fit.stopping.best.epoch,
            filter=network.head.filter(),
            details=details,
        )


TRAINER = MlpTrainer
