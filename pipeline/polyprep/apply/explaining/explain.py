"""`polyprep explain`: the columns, hops and views that moved each node's score most."""

import os
from collections.abc import Generator
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.apply.explaining.attribution import Attributor
from polyprep.apply.explaining.causes import Causes
from polyprep.apply.prediction.applied import AppliedRun
from polyprep.apply.prediction.columns import positive_of
from polyprep.apply.prediction.predictions import Predictions, collect, id_column, table_path
from polyprep.apply.prediction.selection import select_nodes
from polyprep.core.errors import InputError
from polyprep.core.events import Progress, quiet
from polyprep.models.learning.devices import borrow_torch
from polyprep.settings.predict import ExplainSettings
from polyprep.store.polynomials import Floats

_VALUE_BYTES = 96  # for each value that is explained: its copies on the way, or its row of output


def explain(
    run: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> Predictions:
    """List what moved the score of each of `nodes`, the largest contribution first.

    `options` are the flags of `polyprep explain`. A node's contributions add up to its `score`
    less its `baseline`. With `out`, the rows stream to that file. Without it they are kept in the
    result's `table`.
    """
    settings = ExplainSettings.load(config, **options)
    if settings.nodes is None:
        raise InputError("Name the nodes to explain with --nodes: a file of ids, labeled, or all.")
    path, applied = table_path(settings.out), AppliedRun(run, settings, progress)
    with borrow_torch(applied.device, settings.threads):
        return collect(_tables(applied, settings, progress), path, progress)


def _tables(
    applied: AppliedRun, settings: ExplainSettings, progress: Progress
) -> Generator[Any, None, None]:
    store, predictor, output = applied.store, applied.predictor, _output(applied, settings.label)
    nodes = select_nodes(store, settings.nodes, settings, progress)
    attributor, causes = Attributor(applied), Causes(store, predictor.inputs)
    labels = pa.array(applied.info.classes or applied.info.columns)
    values = sum(each.terms * each.view.channels for each in predictor.inputs.values())
    # Trees give a contribution for every value and every class.
    step = applied.step_rows(values * (_VALUE_BYTES + 16 * len(labels) * (predictor.kind != "mlp")))
    with closing(applied.batches(nodes, step, "explain")) as batches:
        for ids, inputs in batches:
            every = predictor.score(inputs).astype(float)
            outputs = every.argmax(1) if output is None else np.full(len(ids), output)
            scores = every[np.arange(len(ids)), outputs]
            parts, baseline = attributor.attribute(inputs, outputs, scores)
            which, contributions = _largest(causes.totals(parts), settings.top)
            node, rank = np.indices(which.shape).reshape(2, -1)
            yield pa.table(
                {"id": id_column(ids).take(node), "label": labels.take(outputs[node])}
                | {"score": scores[node], "baseline": baseline[node], "rank": rank + 1}
                | causes.columns(which.ravel())
                | {"contribution": contributions.ravel()}
            )


def _largest(totals: Floats, top: int) -> tuple[NDArray[np.int64], Floats]:
    """Each row's `top` causes and their contributions, and then the sum of all the others."""
    order = np.argsort(-np.abs(totals), axis=1, kind="stable")
    ranked, count = np.take_along_axis(totals, order, axis=1), totals.shape[1]
    if not 0 < top < count:
        return order, ranked
    order[:, top], ranked[:, top] = count, ranked[:, top:].sum(1)
    return order[:, : top + 1], ranked[:, : top + 1]


def _output(applied: AppliedRun, label: object) -> int | None:
    """The column of scores to explain, or None for each node's highest."""
    info = applied.info
    names = [str(name) for name in info.classes or info.columns]
    if label is None:
        if info.task == "binary":
            return positive_of(applied.run)
        return 0 if info.task == "regression" else None
    if str(label) not in names:
        shown = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
        raise InputError(f"--label {label} is not one of the run's labels: {shown}.")
    return names.index(str(label))
