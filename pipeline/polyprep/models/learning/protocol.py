"""What `train`, `tune` and `train-full` check and say about labels and splits before they start."""

from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.inputs.labels import LabelInfo
from polyprep.inputs.named import planetoid
from polyprep.models.learning.metrics import Matrix, Scorer, varies
from polyprep.models.learning.objective import check_class_weight
from polyprep.models.learning.splits import choose_split
from polyprep.runs.decisions import check_decisions
from polyprep.settings.train import TrainSettings
from polyprep.settings.train_full import TrainFullSettings


class Protocol(NamedTuple):
    scorer: Scorer
    seeds: list[int]
    sizes: list[int]  # the first seed's training, validation and test rows


def settle_protocol(
    name: str,
    settings: TrainSettings | TrainFullSettings,
    labels: Matrix,
    info: LabelInfo,
    roles: NDArray[np.int8] | None,
    progress: Progress,
    times: NDArray[np.float64] | None = None,
) -> Protocol:
    """Refuses the request if any seed's split could not be learned from or scored."""
    scorer = Scorer.of(labels, info, settings.metric)
    check_class_weight(info.task, settings.class_weight)
    check_decisions(settings, info)
    if settings.split == "public" and name not in (each.name for each in planetoid.DATASETS):
        raise InputError(planetoid.NO_PUBLIC_SPLIT)
    seeds = list(range(settings.seed, settings.seed + settings.runs))
    unseen = np.zeros(labels.shape[1], bool)
    for seed in reversed(seeds):
        split = choose_split(settings, seed, labels, info, roles, times)
        taught = labels[split.train]
        if not varies(taught):
            raise InputError(
                f"All {len(taught):,} training rows have the same label, so there is nothing to "
                "learn. Check --labels, --label-column and --splits."
            )
        scorer.check(labels, split)
        unseen |= np.isnan(taught).all(axis=0)
    train, valid, test = sizes = [len(part) for part in split]
    made = settings.split == "default" and roles is None
    kind = "a seeded 60/20/20 split" if times is None else "a 60/20/20 split by time"
    how = f" No splits were given, so this is {kind}." if made else ""
    rows = f"{train:,} training, {valid:,} validation and {test:,} test rows"
    if info.task == "binary":
        how += f" The positive class is {info.classes[scorer.positive]}."
    progress(Notice(f"{name}: {info.task}, scored by {scorer.metric}, with {rows}.{how}"))
    if settings.split == "time" and times is not None and (undated := np.isnan(times).sum()):
        text = f"{undated:,} labelled rows have no time, and --split time leaves them out."
        progress(Notice(text, warning=True))
    if settings.splits is not None and settings.split != "default":
        text = (
            f"--split {settings.split} makes its own splits. To use --splits, give --split default."
        )
        progress(Notice(text, warning=True))
    if unseen.any():
        names = ", ".join(compress(info.columns, unseen))
        text = f"No training row has a value for {names}, so those predictions will mean nothing."
        progress(Notice(text, warning=True))
    return Protocol(scorer, seeds, sizes)
