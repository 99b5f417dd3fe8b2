"""`polyprep explain`: the columns, hops and views that moved each node's score most."""

import os
from contextlib import closing
from typing import Any

from polyprep.apply.explaining.explainer import Explainer
from polyprep.apply.prediction.batches import select_nodes
from polyprep.apply.prediction.predictions import Predictions, collect, table_path
from polyprep.apply.prediction.predictor import Predictor
from polyprep.core.errors import InputError
from polyprep.core.events import Progress, quiet
from polyprep.models.learning.devices import borrow_torch
from polyprep.settings.apply import ExplainSettings


def explain(
    run: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> Predictions:
    """List what moved the score of each of `nodes`, the largest contribution first.

    The other keywords are the flags of `polyprep explain`.

    Args:
        run: A run folder, or the result of `train`.
        config: A TOML file of settings, which keywords override.
        progress: Called with each progress event and warning.

    Returns:
        A row for each cause, with its `value` and its `contribution`. A node's contributions add
        up to its `score` less its `baseline`. With `out` the rows stream to that file, and
        otherwise they are in `table`.

    Example:
        >>> why = polyprep.explain("runs/shop", nodes=["ann", "bob"], top=5).to_pandas()
    """
    settings = ExplainSettings.load(config, **options)
    if settings.nodes is None:
        raise InputError("Name the nodes to explain with --nodes: a file of ids, labeled, or all.")
    path, predictor = table_path(settings.out), Predictor(run, settings, progress)
    explainer = Explainer(predictor)
    explainer.output(settings.label)  # refuses before any view is made
    nodes = select_nodes(predictor.store, settings.nodes, settings, progress)
    batches = predictor.batches(nodes, explainer.step_rows, "explain")
    with borrow_torch(predictor.device, settings.threads), closing(batches):
        tables = (explainer.table(batch, settings.top, settings.label) for batch in batches)
        return collect(tables, path, predictor.store, progress)
