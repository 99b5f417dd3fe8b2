"""`polyprep predict`: a run's predictions for the rows of a store, or for every node."""

import os
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from polyprep.apply.prediction.applied import AppliedRun
from polyprep.apply.prediction.columns import ScoreColumns
from polyprep.apply.prediction.evaluation import Evaluator
from polyprep.apply.prediction.predictions import Predictions, collect, table_path
from polyprep.apply.prediction.selection import ChosenNodes, select_nodes
from polyprep.apply.prediction.sums import SumScorer, reads_only_a_sum
from polyprep.core.events import Notice, Progress, quiet
from polyprep.models.learning.devices import borrow_torch
from polyprep.models.learning.inputs import Values
from polyprep.models.learning.metrics import Matrix
from polyprep.settings.apply import PredictSettings


def predict(
    run: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> Predictions:
    """Score the rows of a store with a trained run.

    The other keywords are the flags of `polyprep predict`.

    Args:
        run: A run folder, or the result of `train`.
        config: A TOML file of settings, which keywords override.
        progress: Called with each progress event and warning.

    Returns:
        The predictions, in your own ids and labels. With `out` they stream to that file, and
        otherwise they are in `table`. With `labels`, `evaluation` says how good they were.

    Example:
        >>> scores = polyprep.predict("runs/shop", store="next-week.zarr").to_pandas()
        >>> polyprep.predict("runs/shop", labels="later.csv").evaluation.score
    """
    settings = PredictSettings.load(config, **options)
    path, applied = table_path(settings.out), AppliedRun(run, settings, progress)
    columns, evaluator = ScoreColumns(applied, settings, progress), None
    nodes = select_nodes(applied.store, settings.nodes, settings, progress)
    if settings.labels is not None:
        evaluator = Evaluator(applied, nodes, columns, settings, progress)
    with borrow_torch(applied.device, settings.threads):
        tables = _tables(applied, nodes, columns, evaluator, progress)
        result = collect(tables, path, applied.store, progress)
    return replace(result, evaluation=evaluator.result()) if evaluator else result


def _tables(
    applied: AppliedRun,
    nodes: ChosenNodes,
    columns: ScoreColumns,
    evaluator: Evaluator | None,
    progress: Progress,
) -> Generator[pa.Table, None, None]:
    score: Callable[[Values, int], Matrix] = applied.predictor.score
    filters, blank = None, 0
    if not nodes.are_rows and reads_only_a_sum(applied):
        sums = SumScorer(applied)
        score, filters = sums.score, sums.weights
    with closing(applied.batches(nodes, applied.step_rows(), "predict", filters)) as batches:
        for keys, values in batches:
            scores = columns.mean_scores(keys, partial(score, values))
            if evaluator:
                evaluator.add(keys, scores)
            table = columns.table_of(keys, scores)
            blank += table.column(len(keys)).null_count
            yield table
    if blank:
        text = f"{blank:,} rows are left blank, since every seed trained or validated on them."
        progress(Notice(text))
