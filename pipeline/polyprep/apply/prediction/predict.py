"""`polyprep predict`: a run's predictions for the rows of a store, or for every node."""

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa

from polyprep.apply.prediction.batches import select_nodes
from polyprep.apply.prediction.columns import ScoreColumns
from polyprep.apply.prediction.evaluation import Evaluator
from polyprep.apply.prediction.predictions import Predictions, collect, table_path
from polyprep.apply.prediction.predictor import Predictor
from polyprep.apply.prediction.sums import filter_sums
from polyprep.core.events import Notice, Progress, quiet
from polyprep.models.learning.devices import borrow_torch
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
    path, predictor = table_path(settings.out), Predictor(run, settings, progress)
    columns = ScoreColumns(predictor, settings)
    nodes = select_nodes(predictor.store, settings.nodes, settings, progress)
    evaluator = None if settings.labels is None else Evaluator(predictor, nodes, columns, settings)
    sums = None if nodes.are_rows else filter_sums(predictor)
    filters = None if sums is None else sums.weights
    batches = predictor.batches(nodes, predictor.step_rows(), "predict", filters)

    def tables() -> Iterator[pa.Table]:
        blank = 0
        for batch in batches:
            scores = (sums or predictor).score(batch)
            if evaluator:
                evaluator.add(batch.keys, scores)
            table = columns.table(batch, scores)
            blank += table.column(len(batch.keys)).null_count
            yield table
        if blank:
            text = f"{blank:,} rows are left blank, since every seed trained or validated on them."
            progress(Notice(text))

    with borrow_torch(predictor.device, settings.threads), closing(batches):
        result = collect(tables(), path, predictor.store, progress)
    return replace(result, evaluation=evaluator.result()) if evaluator else result
