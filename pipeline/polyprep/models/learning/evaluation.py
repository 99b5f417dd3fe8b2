"""What is measured when a model has been trained, and what is kept of its split."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.inputs.drawn_splits import id_keys
from polyprep.inputs.labels import ROLES
from polyprep.inputs.streams import Split
from polyprep.models.learning.metrics import Labels, Scorer
from polyprep.runs.figures import HELD_OUT
from polyprep.runs.files import Arrays
from polyprep.runs.models import Fitted
from polyprep.runs.records import Outcome

_KEPT_VALUES = 2**20  # of the test scores, from which the report draws its interval


def evaluate(
    fitted: Fitted, scorer: Scorer, labels: Labels, split: Split, ids: Sequence[NDArray[Any]] = ()
) -> tuple[Outcome, Arrays]:
    """The figures for a seed's result.json, and the arrays of its evaluation.safetensors.

    `ids` are the columns that name the rows of `labels`.
    """
    parts = {"valid": (labels[split.valid], fitted.valid_scores)}
    if fitted.test_scores is not None:
        parts["test"] = labels[split.test], fitted.test_scores
    measured = {part: scorer.every_metric(*pair) for part, pair in parts.items()}
    metrics = {
        name: {part: measured.get(part, {}).get(name) for part in HELD_OUT}
        for name in measured["valid"]
    }
    is_binary = scorer.info.task == "binary"
    outcome = Outcome(
        valid=metrics[scorer.metric]["valid"] or 0.0,
        test=metrics[scorer.metric]["test"],
        classes=scorer.by_class(*parts.get("test", parts["valid"])),
        metrics=metrics,
        positive=scorer.positive if is_binary else None,
    )
    arrays = _split_arrays(ids, split) if ids else {}
    if "test" in parts:
        truth, scores = parts["test"]
        some = slice(None, None, math.ceil(scores.size / _KEPT_VALUES))
        arrays |= {"test_labels": truth[some], "test_outputs": scores[some]}
    for part, (truth, scores) in parts.items() if is_binary else ():
        arrays[f"{part}_actual"] = truth[:, 0] == scorer.positive
        arrays[f"{part}_scores"] = scores[:, scorer.positive].astype(np.float32)
    return outcome, arrays | {"valid_rows": split.valid}


def _split_arrays(ids: Sequence[NDArray[Any]], split: Split) -> Arrays:
    keys = id_keys(*(column[np.concatenate(split)] for column in ids))
    roles = np.repeat(list(ROLES.values()), [len(part) for part in split]).astype(np.int8)
    order = np.lexsort((roles, keys))  # a key that two rows share is found as the better known
    return {"keys": keys[order], "roles": roles[order]}
