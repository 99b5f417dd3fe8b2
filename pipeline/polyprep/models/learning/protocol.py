"""What `train`, `tune` and `train-full` check and say about labels and splits before they start."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.inputs.labels import LabelInfo
from polyprep.inputs.named import planetoid
from polyprep.models.learning.metrics import Labels, Scorer, varies
from polyprep.models.learning.splits import choose_split
from polyprep.runs.decisions import check_decisions
from polyprep.settings.train import TrainSettings
from polyprep.settings.train_full import TrainFullSettings


def settle_protocol(
    name: str,
    settings: TrainSettings | TrainFullSettings,
    progress: Progress,
    labels: Labels,
    info: LabelInfo,
    roles: NDArray[np.int8] | None,
    times: NDArray[np.float64] | None = None,
) -> tuple[Scorer, list[int], list[int]]:
    """The scorer, the seeds, and the first seed's numbers of training, validation and test rows.

    Refuses the request if any seed's split could not be learned from or scored.
    """
    scorer = Scorer.of(labels, info, settings.metric)
    if info.task == "regression" and settings.class_weight != "none":
        raise InputError("--class-weight needs classes, and the task is regression.")
    check_decisions(settings, info)
    if settings.split == "public" and name not in (each.name for each in planetoid.DATASETS):
        raise InputError(planetoid.NO_PUBLIC_SPLIT)
    seeds = list(range(settings.seed, settings.seed + settings.runs))
    is_blank = np.zeros(labels.shape[1], bool)
    for seed in reversed(seeds):
        split = choose_split(settings, seed, labels, info, roles, times)
        if not varies(training := labels[split.train]):
            raise InputError(
                f"All {len(training):,} training rows have the same label, so there is nothing to "
                "learn. Check --labels, --label-column and --splits."
            )
        scorer.check(labels, split)
        is_blank |= np.isnan(training).all(axis=0)

    train, valid, test = sizes = [len(part) for part in split]
    rows = f"{train:,} training, {valid:,} validation and {test:,} test rows"
    text = f"{name}: {info.task}, scored by {scorer.metric}, with {rows}."
    if settings.split == "default" and roles is None:
        kind = "a seeded 60/20/20 split" if times is None else "a 60/20/20 split by time"
        text += f" No splits were given, so this is {kind}."
    if info.task == "binary":
        text += f" The positive class is {info.classes[scorer.positive]}."
    progress(Notice(text))
    for warning in _warnings(settings, times, list(compress(info.columns, is_blank))):
        progress(Notice(warning, warning=True))
    return scorer, seeds, sizes


def _warnings(
    settings: TrainSettings | TrainFullSettings,
    times: NDArray[np.float64] | None,
    blank_columns: list[str],
) -> Iterator[str]:
    if settings.split == "time" and times is not None and (undated := np.isnan(times).sum()):
        yield f"{undated:,} labelled rows have no time, and --split time leaves them out."
    if settings.splits is not None and (split := settings.split) != "default":
        yield f"--split {split} makes its own splits. To use --splits, give --split default."
    if names := ", ".join(blank_columns):
        yield f"No training row has a value for {names}, so those predictions will mean nothing."
