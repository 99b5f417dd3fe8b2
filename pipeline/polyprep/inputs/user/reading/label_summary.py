"""What the summary says of the user's labels, and what looks wrong in them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from polyprep.inputs.arrays.labels import FEW_CLASSES
from polyprep.inputs.labels import is_labeled, positive_class
from polyprep.inputs.streams import LabelStream


def summarize_labels(
    stream: LabelStream, count: int, unit: str, where: str
) -> tuple[str, list[str]]:
    """A note and warnings, from one pass. `where` names the labels' columns and file."""
    info, labelled, ones, is_one_hot = stream.info, 0, 0, stream.info.task == "multilabel"
    for batch in stream.batches(0, count):
        known = batch[is_labeled(batch)]
        labelled, ones = labelled + len(known), ones + int((known == 1).sum())
        is_one_hot = is_one_hot and bool((known.sum(axis=1) <= 1).all())
    task: str = info.task
    if info.classes:
        task = f"{len(info.classes):,} classes" if len(info.classes) > 1 else "1 class"
    if info.task == "binary":
        positive = info.classes[positive_class(info, labelled - ones, ones)]
        task += f", of which {positive!r} is the positive one"
    doubts = _class_doubts(info.classes, f"in {where}")
    if is_one_hot:
        doubts.append(
            f"The labels in {where} look one-hot, and are read as {len(info.columns):,} yes-or-no "
            "tasks. If each node has one class, train with --task multiclass."
        )
    return f"Labels: {where}; {task}; {labelled:,} of {count:,} {unit} are labelled.", doubts


def _class_doubts(classes: Sequence[Any], where: str) -> list[str]:
    """Such classes are kept, since they may be meant."""
    if any(isinstance(value, str) for value in classes):
        from polyprep.inputs.tables.classes import word_doubts

        return list(word_doubts(classes, where))
    doubts = []
    if len(negative := [c for c in classes if c < 0]) == 1 and list(classes) != [-1, 1]:
        doubts.append(
            f"{negative[0]} {where} is taken as a class. If it means that there is no label, pass "
            f"--unlabeled={negative[0]}."
        )
    # Codes are numbered nearly without gaps, and counts thin out as they grow.
    if len(classes) > FEW_CLASSES and np.ptp(np.array(classes, float)) > 1.2 * len(classes):
        doubts.append(
            f"The {len(classes):,} whole numbers {where}, from {classes[0]:,} to {classes[-1]:,}, "
            "are taken as classes. If they are counts or amounts, train with --task regression."
        )
    return doubts
