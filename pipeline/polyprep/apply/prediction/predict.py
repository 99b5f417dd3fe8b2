"""`polyprep predict`: a run's predictions for the rows of a store, or for every node."""

import os
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import Any

from polyprep.apply.prediction.applied import AppliedRun
from polyprep.apply.prediction.columns import ScoreColumns
from polyprep.apply.prediction.predictions import Predictions, collect, table_path
from polyprep.apply.prediction.selection import select_nodes
from polyprep.apply.prediction.sums import SumScorer, reads_only_a_sum
from polyprep.core.events import Notice, Progress, quiet
from polyprep.models.learning.devices import borrow_torch
from polyprep.models.learning.inputs import Values
from polyprep.models.learning.metrics import Matrix
from polyprep.settings.predict import PredictSettings


def predict(
    run: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> Predictions:
    """Score nodes with `run`, a run folder or the result of `train`.

    `options` are the flags of `polyprep predict`. With `out`, the rows stream to that file.
    Without it they are kept in the result's `table`.
    """
    settings = PredictSettings.load(config, **options)
    path, applied = table_path(settings.out), AppliedRun(run, settings, progress)
    with borrow_torch(applied.device, settings.threads):
        return collect(_tables(applied, settings, progress), path, progress)


def _tables(
    applied: AppliedRun, settings: PredictSettings, progress: Progress
) -> Generator[Any, None, None]:
    columns, unscored = ScoreColumns(applied, settings, progress), 0
    nodes = select_nodes(applied.store, settings.nodes, settings, progress)
    score: Callable[[Values, int | None], Matrix] = applied.predictor.score
    filters = None
    if not nodes.are_rows and reads_only_a_sum(applied):
        sums = SumScorer(applied)
        score, filters = sums.score, sums.weights
    with closing(applied.batches(nodes, applied.step_rows(), "predict", filters)) as batches:
        for ids, values in batches:
            table = columns.table(ids, partial(score, values))
            unscored += table.column(1).null_count
            yield table
    if unscored:
        text = f"{unscored:,} nodes are left blank, since every seed trained or validated on them."
        progress(Notice(text))
