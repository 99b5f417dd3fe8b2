"""What is measured when a model has been trained, and what is kept of its split."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.inputs.drawn_splits import id_keys
from polyprep.inputs.labels import ROLES
from polyprep.inputs.streams import Split
from polyprep.models.learning.metrics import Matrix, Scorer
from polyprep.runs.figures import PARTS

_KEPT_VALUES = 2**20  # of the test scores, from which the report draws its interval


class Evaluation(NamedTuple):
    summary: dict[str, Any]  # for the seed's result.json
    arrays: dict[str, NDArray[Any]]  # for its evaluation.safetensors


def evaluate(
    scorer: Scorer,
    labels: Matrix,
    split: Split,
    valid_scores: Matrix,
    test_scores: Matrix | None,
    *ids: NDArray[Any],
) -> Evaluation:
    """Measure one trained model. `ids` are the columns that name the rows of `labels`."""
    parts = {"valid": (labels[split.valid], valid_scores)}
    if test_scores is not None and len(split.test):
        parts["test"] = labels[split.test], test_scores
    measured = {part: scorer.every_metric(*pair) for part, pair in parts.items()}
    metrics = {
        name: {part: measured.get(part, {}).get(name) for part in PARTS}
        for name in measured["valid"]
    }
    is_binary = scorer.info.task == "binary"
    summary = {
        "test": metrics[scorer.metric]["test"],
        "classes": scorer.by_class(*parts.get("test", parts["valid"])),
        "metrics": metrics,
        "positive": scorer.positive if is_binary else None,
    }
    arrays = _split_arrays(ids, split) if ids else {}
    if "test" in parts:
        truth, scores = parts["test"]
        some = slice(None, None, math.ceil(scores.size / _KEPT_VALUES))
        arrays |= {"test_labels": truth[some], "test_outputs": scores[some]}
    for part, (truth, scores) in parts.items() if is_binary else ():
        arrays[f"{part}_actual"] = truth[:, 0] == scorer.positive
        arrays[f"{part}_scores"] = scores[:, scorer.positive].astype(np.float32)
    return Evaluation(summary, arrays | {"valid_rows": split.valid})


def _split_arrays(ids: Sequence[NDArray[Any]], split: Split) -> dict[str, NDArray[Any]]:
    keys = id_keys(*(column[np.concatenate(split)] for column in ids))
    roles = np.repeat(list(ROLES.values()), [len(part) for part in split]).astype(np.int8)
    order = np.lexsort((roles, keys))  # a key that two rows share is found as the better known
    return {"keys": keys[order], "roles": roles[order]}
