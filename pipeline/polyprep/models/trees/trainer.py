"""`train --model trees`. LightGBM is imported only once trees are grown or loaded."""

from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from polyprep.core.arrays import Positions
from polyprep.core.outputs import require_disk
from polyprep.models.kinds import ModelSource, Trainer, TrainingData, WeightedModels
from polyprep.models.learning.devices import borrow_torch
from polyprep.models.learning.examples import SeedData
from polyprep.models.learning.inputs import SPAN_BYTES, span_bytes
from polyprep.models.learning.memory import scratch_folder
from polyprep.models.learning.metrics import Scores
from polyprep.models.learning.stopping import EarlyStopping
from polyprep.models.trees.columns import ViewColumns, choose_columns, standardized_targets
from polyprep.models.trees.recipe import TreesRecipe, choose_recipe, margin_count, search_space
from polyprep.runs.models import Fitted
from polyprep.settings.train import TrainSettings

if TYPE_CHECKING:
    from polyprep.models.trees.model import Trees
    from polyprep.models.trees.table import ColumnTable


class TreesTrainer(Trainer):
    options = TreesRecipe.names()

    def __init__(self, data: TrainingData, settings: TrainSettings, views: list[str]) -> None:
        super().__init__(data, settings, views)
        order = max((view.terms - 1 for view in self.views if view.polynomials), default=None)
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

    def fit(self, seed: SeedData) -> Fitted:
        from polyprep.models.trees.boosting import Boosting
        from polyprep.models.trees.model import Trees

        examples, scorer, recipe = self.data.examples, self.data.scorer, self._recipe
        labels, valid_labels = examples.labels[seed.split.train], examples.labels[seed.split.valid]
        columns, best_rounds = self._choose_columns(seed), 0
        # Ten trees may rank the rows well by luck, with scores that are still near the base rate.
        stopping = EarlyStopping(recipe.epochs, recipe.patience, scorer.metric, waits_for_loss=True)
        with (
            borrow_torch(torch.device("cpu"), self.settings.threads),
            closing(self._table(seed, columns, seed.split.train)) as train,
            closing(self._table(seed, columns, seed.split.valid)) as valid,
        ):
            objective = self.objective(seed)
            parameters = recipe.parameters(self._margins, seed.seed, torch.get_num_threads())
            boosting = Boosting(train, valid, parameters, objective)
            self.data.progress(stopping.advance(seed.title))
            while not stopping.finished:
                loss = boosting.train_epoch(labels)
                if stopping.record(loss, *boosting.validate(valid_labels, scorer)):
                    best_rounds = boosting.rounds
                self.data.progress(stopping.advance(seed.title))
            trees, test_scores = Trees(boosting.text(best_rounds), columns, objective), None
            if objective.calibrate(valid_scores := _scores(trees, valid), valid_labels):
                valid_scores = _scores(trees, valid)
            if len(seed.split.test):
                with closing(self._table(seed, columns, seed.split.test)) as test:
                    test_scores = _scores(trees, test)
        return Fitted(
            files=trees.files(),
            valid_scores=valid_scores,
            test_scores=test_scores,
            history=stopping.history,
            best_epoch=stopping.best.epoch,
            details={"importance": trees.importance()},
        )

    @classmethod
    def load(cls, source: ModelSource) -> WeightedModels:
        from polyprep.models.trees.model import Trees

        return [(1.0, Trees.load(source))]

    def search_space(self) -> dict[str, Any]:
        return search_space(self._recipe)

    def _choose_columns(self, seed: SeedData) -> list[ViewColumns]:
        examples, train, most = self.data.examples, seed.split.train, self._recipe.max_columns
        inputs, rows = seed.inputs(self.views), examples.rows[train]
        targets = standardized_targets(examples.labels[train], examples.info)
        return choose_columns(self.views, inputs, rows, targets, most, self._span_bytes)

    def _table(self, seed: SeedData, columns: list[ViewColumns], part: Positions) -> "ColumnTable":
        from polyprep.models.trees.table import ColumnTable

        rows = self.data.examples.rows[part]
        return ColumnTable(columns, seed.inputs(self.views), rows, self._span_bytes, self._scratch)


def _scores(trees: "Trees", table: "ColumnTable") -> Scores:
    return np.concatenate(list(map(trees.score_columns, table.batches())))


TRAINER = TreesTrainer
