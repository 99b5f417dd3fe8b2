"""The section on a binary task's decisions, which are all made at one threshold."""

import numpy as np
from matplotlib.axes import Axes

from polyprep.apply.prediction.evaluation import decision_figures
from polyprep.apply.reporting.charts import colour, figure, new_chart, side_by_side
from polyprep.apply.reporting.evidence import Evidence
from polyprep.apply.reporting.markup import Html, joined, note, percent, table
from polyprep.apply.reporting.summary import class_name, metric_name
from polyprep.runs.decisions import Goal, Ranking
from polyprep.runs.figures import joint_ranking
from polyprep.runs.reader import RunFolder

_MOST_BINS, _BIN_ROWS = 10, 20
_CURVE_POINTS = 1000
_MEANINGS = {
    "precision": "of the flagged are {}",
    "recall": "of all {} are flagged",
    "f1": "their harmonic mean",
    "accuracy": "of all answers are right",
}


def decisions(evidence: Evidence) -> Html | None:
    if not evidence.has_decisions:
        return None
    run, (threshold, reason) = evidence.run, _threshold(evidence)
    ranking, copies, whose = _ranking(run, "test" if evidence.part == "test" else "valid")
    positive = class_name(run, evidence.result.positive)
    about = (
        f"A row is flagged as {positive} if its score is at least {threshold:.4g}, {reason}. The "
        f"figures are of the {evidence.part} rows{whose}."
    )
    found = decision_figures(ranking, threshold)
    figures = [
        (metric_name(k), percent(found[k]), v.format(positive)) for k, v in _MEANINGS.items()
    ]
    flagged = ranking.scores >= threshold
    counts = [
        [name, *(f"{(actual & said).sum() / copies:,.0f}" for said in (flagged, ~flagged))]
        for name, actual in ((positive, ranking.actual), ("others", ~ranking.actual))
    ]
    tables = (
        table(["at the threshold", "", ""], figures),
        table(["rows", "flagged", "not flagged"], counts),
    )
    charts = []
    if ranking.actual.any():
        charts = [
            figure(_curve(ranking, threshold), "Precision-recall curve. The dot is the threshold."),
            figure(
                _calibration(ranking), "Calibration. On the dashed line, a score is a true chance."
            ),
        ]
    return joined([note(about), side_by_side(*tables), side_by_side(*charts)])


def _threshold(evidence: Evidence) -> tuple[float, str]:
    """The threshold, and where it comes from. A metric of decisions brings its own."""
    given, picked = evidence.run.record.decisions.get("threshold"), evidence.result.threshold
    goal = Goal.parse(given)
    if given is None and evidence.result.metric in ("accuracy", "f1"):
        return 0.5, "which makes that the likelier label"
    if picked is None:
        return 0.5, f"since no threshold gives {goal.aim} on validation"
    return picked, str(goal)


def _ranking(run: RunFolder, part: str) -> tuple[Ranking, int, str]:
    """The seeds' scores as one ranking, how many copies of a split that holds, and whose it is."""
    seeds = [kept for seed in run.record.seeds if (kept := run.seed(seed).evaluation())]
    ranking, splits = joint_ranking(seeds, part)
    whose = ", averaged over the seeds" if splits > 1 else ", by the seeds' mean score"
    return ranking, splits, whose * (len(seeds) > 1)


def _curve(ranking: Ranking, threshold: float) -> Axes:
    axes, (precision, recall, _) = new_chart("recall", "precision"), ranking.curve()
    # Even steps in recall, since most of a long curve's points lie at its far end.
    shown = np.unique(np.searchsorted(-recall, np.linspace(-1, 0, _CURVE_POINTS), "right") - 1)
    shown = shown if len(recall) > _CURVE_POINTS else np.arange(len(recall))
    axes.step(recall[shown], precision[shown], where="post", color=colour(0), linewidth=1.4)
    if (at := ranking.at_threshold(threshold))["precision"] is not None:
        axes.plot(at["recall"] or 0, at["precision"], "o", color=colour(1), mec="white", ms=8)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return axes


def _calibration(ranking: Ranking) -> Axes:
    from sklearn.calibration import calibration_curve

    scores = ranking.scores.astype(float).clip(0, 1)
    bins = min(_MOST_BINS, max(2, len(scores) // _BIN_ROWS))
    shares, means = calibration_curve(ranking.actual, scores, n_bins=bins, strategy="quantile")
    axes = new_chart("mean score of a group of rows", "share that is positive")
    top = min(1, 1.1 * max(shares.max(), means.max()))  # a rare class's scores are all small
    axes.plot([0, top], [0, top], color="grey", linewidth=0.8, linestyle="--")
    axes.plot(means, shares, "o-", color=colour(0), linewidth=1.4, markersize=4)
    return axes
