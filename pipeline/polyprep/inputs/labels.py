"""How labels and splits are represented, from the sources through to the trainers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.settings.names import Metric, TaskName

# A node's role in one split, stored as int8.
UNUSED, TRAIN, VALID, TEST = range(4)
ROLES = {"train": TRAIN, "valid": VALID, "test": TEST}
IGNORE_INDEX = -100  # the label that torch's losses pass over
# How programs and people write yes and no, in lower case.
TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}


@dataclass(frozen=True)
class LabelInfo:
    """What a (nodes, columns) label matrix means. NaN is unlabelled.

    Binary and multiclass labels are one column of positions in `classes`, which holds the user's
    own values in sorted order. Multilabel columns hold 0 or 1, and regression columns the targets.
    """

    task: TaskName
    columns: tuple[str, ...] = ("label",)
    classes: tuple[str | int | float | bool, ...] = ()
    metric: Metric | None = None  # set when the data set defines one
    evaluator: str | None = None  # the name that OGB's Evaluator knows the data set by


def positive_class(info: LabelInfo, zeros: int, ones: int) -> int:
    """Which of two classes is the positive one, given how many nodes have each.

    It is the larger number, or the word for yes. Of other words, it is the rarer one.
    """
    truths = [TRUTHS.get(str(name).lower()) for name in info.classes]
    if set(truths) == {False, True}:
        return truths.index(True)
    return int(not isinstance(info.classes[0], str) or ones <= zeros)


def several_tags(classes: Sequence[object]) -> str | None:
    """A class such as `war|sea`, if the classes are lists of tags.

    Tags combine freely: most of those that come later in one list come first in another, and a
    first tag has several lists. Neither holds for paths (`home|garden`) or names (`Paris, France`).
    """
    words = [word for word in classes if isinstance(word, str)]
    bare = [re.sub(r"""^\[['"]|['"]\]$|['"]""", "", word) for word in words]
    for mark in "|;,":
        lists = [[tag.strip() for tag in word.split(mark)] for word in bare]
        uses = Counter(tag for tags in lists for tag in set(tags))
        later = {tag for first, *rest in lists for tag in rest if tag != first}
        movers = later.intersection(tags[0] for tags in lists)
        mixed = [
            word
            for word, (first, *rest) in zip(words, lists, strict=True)
            if uses[first] > 1 and movers.intersection(rest) - {first}
        ]
        several, lengths = sum(len(tags) > 1 for tags in lists), set(map(len, lists))
        if 2 * len(movers) > len(later) and 2 * len(mixed) >= several and len(lengths) > 1:
            return mixed[0]
    return None


def refuse_tags(info: LabelInfo, task: TaskName | None) -> None:
    """For a new run, unless the user chose its `task`."""
    if task is None and (tags := several_tags(info.classes)):
        raise InputError(
            f"The label {tags!r} looks like several tags. Give each tag a 0/1 column, as pandas' "
            "str.get_dummies does, and pass that table as --labels. To take each list as one "
            "class, pass --task multiclass."
        )


def is_labeled(labels: NDArray[np.floating[Any]]) -> NDArray[np.bool_]:
    """Which rows have a value in any column."""
    return np.asarray(~np.isnan(labels).all(axis=1))
