"""The section on a binary task's decisions: what each threshold gives, and what a score means."""

import numpy as np
from matplotlib.axes import Axes

from polyprep.apply.reporting.charts import colour, figure, new_chart, side_by_side
from polyprep.apply.reporting.markup import Html, joined, note
from polyprep.runs.decisions import Goal, Ranking
from polyprep.runs.figures import SavedEvaluation, pick_threshold
from polyprep.runs.reader import RunFolder

_BINS = 10
_CURVE_POINTS = 1000


def decisions(run: RunFolder) -> Html | None:
    if run.record.labels.task != "binary":
        return None
    saved = {seed: run.evaluation(seed) for seed in run.record.seeds}
    seeds = {seed: SavedEvaluation(arrays) for seed, arrays in saved.items() if arrays}
    if len(seeds) < len(saved):
        return note("This run was trained before runs kept their scores. Train again to see them.")
    result, goal = run.result(), Goal.parse(run.record.decisions.get("threshold"))
    part = "valid" if result.test is None else "test"
    curve = new_chart("recall", "precision")
    calibration = new_chart("mean score", "share that is positive")
    calibration.plot([0, 1], [0, 1], color="grey", linewidth=0.8, linestyle="--")
    for index, kept in enumerate(seeds.values()):
        if (ranking := kept.ranking(part)) is not None and ranking.actual.any():
            _draw_curve(curve, ranking, pick_threshold(goal, [kept]), colour(index))
            _draw_calibration(calibration, ranking, colour(index))
    for axes in curve, calibration:
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    threshold = f"No threshold gives {goal.aim} on validation."
    if result.threshold is not None:
        threshold = f"The threshold is {result.threshold:.4g}, {goal}."
    about = (
        f"The positive class is {result.positive}. {threshold} The charts are of the "
        f"{'test' if part == 'test' else 'validation'} rows. On the dashed line, a score of 0.3 "
        "means that 30% of such nodes are positive."
    )
    legend = [f"seed {seed}" for seed in seeds]
    charts = (
        figure(curve, "Precision-recall curve. A dot marks the threshold.", legend),
        figure(calibration, "Calibration. Each point is a tenth of the rows.", legend),
    )
    return joined([note(about), side_by_side(*charts)])


def _draw_curve(axes: Axes, ranking: Ranking, threshold: float | None, color: str) -> None:
    precision, recall, _ = ranking.curve()
    # Even steps in recall, since most of a long curve's points lie at its far end.
    shown = np.unique(np.searchsorted(-recall, np.linspace(-1, 0, _CURVE_POINTS), "right") - 1)
    axes.step(recall[shown], precision[shown], where="post", color=color, linewidth=1.2)
    if threshold is not None and (at := ranking.at_threshold(threshold))["precision"] is not None:
        axes.plot(at["recall"] or 0, at["precision"], "o", color=color, mec="white", zorder=3)


def _draw_calibration(axes: Axes, ranking: Ranking, color: str) -> None:
    from sklearn.calibration import calibration_curve

    scores = ranking.scores.astype(float).clip(0, 1)
    shares, means = calibration_curve(ranking.actual, scores, n_bins=_BINS, strategy="quantile")
    axes.plot(means, shares, "o-", color=color, linewidth=1.2, markersize=4)
