"""`train --model trees`. LightGBM is imported only once trees are grown or loaded."""

from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from polyprep.core.outputs import require_disk
from polyprep.models.learning.devices import borrow_torch
from polyprep.models.learning.examples import SeedData
from polyprep.models.learning.inputs import SPAN_BYTES, span_bytes
from polyprep.models.learning.kinds import Fitted, Model, ModelSource, Trainer, TrainingData
from polyprep.models.learning.memory import scratch_folder
from polyprep.models.learning.metrics import Matrix
from polyprep.models.learning.objective import Objective
from polyprep.models.learning.splits import Positions
from polyprep.models.trees.columns import Targets, ViewColumns, choose_columns
from polyprep.models.trees.recipe import TreesRecipe, choose_recipe, search_space
from polyprep.runs.models import ModelFolder, SavedModel
from polyprep.settings.train import TrainSettings

if TYPE_CHECKING:
    from polyprep.models.trees.model import Trees
    from polyprep.models.trees.table import ColumnTable


class TreesTrainer(Trainer):
    recipes = (TreesRecipe,)

    def __init__(self, data: TrainingData, settings: TrainSettings, views: list[str]) -> None:
        from polyprep.models.trees.model import margin_count

        super().__init__(data, settings, views)
        self.views = data.examples.views(views, settings.order)
        order = max((p.order for p in data.examples.polynomials(self.views).values()), default=None)
        columns = sum(view.terms * view.channels for view in self.views)
        self._recipe = choose_recipe(settings, order, data.sizes[0], columns)
        self.recipe, self._margins = self._recipe.as_dict(), margin_count(data.examples.info)
        columns = min(self._recipe.max_columns, columns)
        rows, way_out = sum(data.sizes), "lower --max-columns, or use --model mlp"
        needed = self._recipe.working_bytes(rows, columns, self._margins) + 2 * SPAN_BYTES
        self._span_bytes = span_bytes(data.headroom.beside(needed, f", {way_out}"))
        self._scratch = scratch_folder(settings, data.examples.store)
        way_out = f"Choose another --scratch, {way_out}."
        require_disk(self._scratch, 4 * rows * columns, "The trees' table of columns", way_out)

    def fit(self, seed: SeedData, folder: ModelFolder | None, title: str) -> Fitted:
        import lightgbm

        from polyprep.models.trees.boosting import Boosting
        from polyprep.models.trees.model import Trees

        examples, split, recipe = self.data.examples, seed.split, self._recipe
        labels, valid_labels = examples.labels[split.train], examples.labels[split.valid]
        columns = self._choose_columns(seed, labels)
        with (
            borrow_torch(torch.device("cpu"), self.settings.threads),
            closing(self._table(seed, columns, split.train)) as train,
            closing(self._table(seed, columns, split.valid)) as valid,
        ):
            objective = Objective(examples.info, self.data.scorer.metric)
            objective.fit(torch.from_numpy(labels), self.settings.class_weight)
            parameters = recipe.parameters(self._margins, seed.seed, torch.get_num_threads())
            bins = lightgbm.Dataset(train.bin_sample(), params=parameters).construct()
            rows = lightgbm.Dataset(train, np.zeros(len(train)), bins, params=parameters)
            booster = lightgbm.Booster(parameters, rows)
            held_out = rows.create_valid(valid, np.zeros(len(valid)), params=parameters)
            booster.add_valid(held_out, "valid")
            fit = Boosting(booster, recipe, objective, self.data.scorer, labels, valid_labels)
            self.data.report(title, fit.stopping)
            for _ in fit.epochs():
                self.data.report(title, fit.stopping)
            trees, test_scores = Trees(fit.text, columns, objective), None
            valid_scores = _scores(trees, valid)
            if objective.calibrate(torch.from_numpy(valid_scores), torch.from_numpy(valid_labels)):
                valid_scores = _scores(trees, valid)
            if len(split.test):
                with closing(self._table(seed, columns, split.test)) as test:
                    test_scores = _scores(trees, test)
        saved = SavedModel(
            files=trees.files(),
            history=fit.stopping.history,
            best_epoch=fit.stopping.best.epoch,
            details={"importance": trees.importance()},
        )
        return Fitted(
            saved, self.data.scorer.score(valid_labels, valid_scores), valid_scores, test_scores
        )

    @classmethod
    def load(cls, source: ModelSource) -> list[tuple[float, Model]]:
        from polyprep.models.trees.model import Trees

        return [(1.0, Trees.load(source))]

    def search_space(self) -> dict[str, Any]:
        return search_space(self._recipe)

    def _choose_columns(self, seed: SeedData, labels: Matrix) -> list[ViewColumns]:
        examples, inputs = self.data.examples, seed.inputs(self.views)
        polynomials = examples.polynomials(self.views)
        every = [ViewColumns.every(view, polynomials.get(view.name)) for view in self.views]
        rows, targets = examples.rows[seed.split.train], Targets(labels, len(examples.info.classes))
        most = self._recipe.max_columns
        return choose_columns(every, inputs, rows, targets, most, self._span_bytes)

    def _table(self, seed: SeedData, columns: list[ViewColumns], part: Positions) -> "ColumnTable":
        from polyprep.models.trees.table import ColumnTable

        rows = self.data.examples.rows[part]
        return ColumnTable(columns, seed.inputs(self.views), rows, self._span_bytes, self._scratch)


def _scores(trees: "Trees", table: "ColumnTable") -> Matrix:
    return np.concatenate(list(map(trees.score_columns, table.batches())))


TRAINER = TreesTrainer
