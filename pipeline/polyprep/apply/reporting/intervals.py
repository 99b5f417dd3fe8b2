"""How far a test score could move if other rows had been tested, and what guessing would score."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.inputs.labels import TEST
from polyprep.models.learning.metrics import Labels, Scorer, Scores, varies
from polyprep.runs.reader import RunFolder

_RESAMPLES, _MOST_SEEDS = 400, 4
_SAMPLE_VALUES, _FEWEST_ROWS = 2**16, 1000
_Z = 1.96


class RunScore(NamedTuple):
    """A run's mean test score, or its validation score if it has no test rows."""

    value: float
    interval: tuple[float, float] | None  # 95%, of a test score


def run_score(run: RunFolder) -> RunScore:
    result, info = run.result(), run.record.labels
    if result.test is None:
        return RunScore(result.valid, None)
    if result.metric == "accuracy" and info.classes:
        return RunScore(result.test, wilson_interval(result.test, tested_rows(run)))
    samples = [rows for seed in run.record.seeds[:_MOST_SEEDS] if (rows := test_sample(run, seed))]
    moves = [
        move
        for labels, scores in samples
        for move in _bootstrap(_scorer(run), labels, scores, tested_rows(run), len(samples))
    ]
    if not any(moves):  # a perfect score stays perfect in every draw, which says nothing
        return RunScore(result.test, None)
    low, high = (result.test + np.quantile(moves, [0.025, 0.975])).tolist()
    return RunScore(result.test, (max(low, 0), high if info.task == "regression" else min(high, 1)))


def guessing_score(run: RunFolder) -> float | None:
    """The test score of the best answer that is the same for every row."""
    if (sample := test_sample(run, run.record.seeds[0])) is None or run.record.metric == "f1":
        return None
    (labels, scores), classes = sample, len(run.record.labels.classes)
    if classes:
        guess = np.bincount(labels[:, 0].astype(int), minlength=classes) / len(labels)
    else:
        centre = np.ma.median if run.record.metric == "mae" else np.ma.mean
        guess = centre(np.ma.masked_invalid(labels.astype(float)), axis=0).filled(0)
    return _scorer(run).score(labels, np.broadcast_to(guess, scores.shape))


def wilson_interval(share: float, rows: int) -> tuple[float, float]:
    pull = _Z**2 / rows
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
    return centre - half, centre + half


def split_sizes(run: RunFolder) -> list[int]:
    """By role, how many rows the first seed had. They are 0 if the run did not keep its split."""
    roles = saved_arrays(run, run.record.seeds[0]).get("roles", np.zeros(0, np.int8))
    return list(np.bincount(roles, minlength=TEST + 1).tolist())


def saved_arrays(run: RunFolder, seed: int) -> Mapping[str, NDArray[Any]]:
    """What a seed kept of its split and its scores, which in format 1 is nothing."""
    return kept.arrays if (kept := run.seed(seed).evaluation()) else {}


def tested_rows(run: RunFolder) -> int:
    """How many rows the first seed was judged on."""
    if tested := split_sizes(run)[TEST]:
        return tested
    counts = [row["rows"] for row in run.seed(run.record.seeds[0]).outcome["classes"]]
    return int(sum(counts) if run.record.labels.classes else max(counts))


def test_sample(run: RunFolder, seed: int) -> tuple[Labels, Scores] | None:
    """The labels and scores that a seed kept of its test rows."""
    kept = saved_arrays(run, seed)
    if "test_scores" in kept:  # of a binary task, for every row
        order = [1 - (positive := run.positive()), positive]
        scores = np.column_stack([1 - kept["test_scores"], kept["test_scores"]])[:, order]
        return np.array(order, float)[kept["test_actual"].astype(int), None], scores
    return (kept["test_labels"], kept["test_outputs"]) if "test_labels" in kept else None


def _scorer(run: RunFolder) -> Scorer:
    info = replace(run.record.labels, evaluator=None)
    return Scorer(info, run.record.metric, run.positive() if info.task == "binary" else 1)


def _bootstrap(
    scorer: Scorer, labels: Labels, scores: Scores, rows: int, seeds: int
) -> list[float]:
    """How the score moves when the rows are drawn again, with replacement.

    Of a large test set fewer rows are drawn, and the moves shrink by the root of their share.
    """
    rng, score = np.random.default_rng(0), scorer.score(labels, scores)
    count = min(len(labels), max(_FEWEST_ROWS, _SAMPLE_VALUES // scores.shape[1]))
    draws = (rng.integers(len(labels), size=count) for _ in range(_RESAMPLES // seeds))
    moves = [scorer.score(labels[at], scores[at]) - score for at in draws if varies(labels[at])]
    return [move * math.sqrt(count / max(rows, count)) for move in moves]
