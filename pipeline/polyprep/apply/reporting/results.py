"""The sections on the scores in detail, and on how training went."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from polyprep.apply.reporting.charts import colour, figure, new_chart, side_by_side
from polyprep.apply.reporting.evidence import Evidence
from polyprep.apply.reporting.intervals import test_sample
from polyprep.apply.reporting.markup import Html, bar, element, joined, note, number, table
from polyprep.apply.reporting.summary import metric_name
from polyprep.runs.figures import mean_defined

_VIEWS_SHOWN, _POINTS_DRAWN = 12, 1500


def by_label(evidence: Evidence) -> Html | None:
    run, info = evidence.run, evidence.run.record.labels
    is_regression = info.task == "regression"
    if evidence.has_decisions or (is_regression and len(info.columns) == 1):
        return None
    seeds: dict[object, list[dict[str, Any]]] = {}
    for seed in run.record.seeds:
        for row in run.seed(seed).outcome["classes"]:
            seeds.setdefault(row["label"], []).append(row)
    names, cell = (["rmse"], number) if is_regression else (["precision", "recall", "f1"], bar)
    rows = [
        [label, f"{_mean(each, 'rows'):,.0f}", *(cell(_mean(each, name)) for name in names)]
        for label, each in seeds.items()
    ]
    about = f"On the {evidence.part} rows"
    about += ", averaged over the seeds." if len(run.record.seeds) > 1 else "."
    return joined([note(about), table(["label", "rows", *map(metric_name, names)], rows)])


def errors(evidence: Evidence) -> Html | None:
    """A regression's predictions against the truth, for its first target."""
    run, info = evidence.run, evidence.run.record.labels
    if info.task != "regression" or not (sample := test_sample(run, run.record.seeds[0])):
        return None
    actual, predicted = (each[:: -(-len(each) // _POINTS_DRAWN), 0] for each in sample)
    points, spread = new_chart("predicted", "actual"), new_chart("predicted less actual", "rows")
    points.plot(predicted, actual, ".", color=colour(0), alpha=0.4, markeredgewidth=0)
    points.axline((predicted[0], predicted[0]), slope=1, color="grey", lw=0.8, linestyle="--")
    misses = (sample[1] - sample[0])[:, 0]
    spread.hist(misses[np.isfinite(misses)], bins=40, color=colour(0))
    return side_by_side(
        figure(points, f"“{info.columns[0]}” on test rows. The dashed line is perfect."),
        figure(spread, "The errors"),
    )


def scores(evidence: Evidence) -> Html | None:
    """Every metric but those of decisions, which have a section and a threshold of their own."""
    result = evidence.result
    figures = result.metrics or {result.metric: {"valid": result.valid, "test": result.test}}
    hidden = {"accuracy", "f1"} - {result.metric} if evidence.has_decisions else set()
    rows = [
        [metric_name(name).replace("@", " in the top "), *map(number, pair.values())]
        for name, pair in figures.items()
        if name not in hidden and not name.endswith("@threshold")
    ]
    tables = [table(["metric", "validation", "test"], rows)]
    if len(result.runs) > 1:
        rows = [[str(each.seed), number(each.valid), number(each.test)] for each in result.runs]
        tables.append(table([f"{metric_name(result.metric)} by seed", "validation", "test"], rows))
    return side_by_side(*tables)


def views(evidence: Evidence) -> Html | None:
    """Which views mattered, and in a blend, which candidates."""
    run = evidence.run
    shares = [run.seed(seed).outcome["importance"] for seed in run.record.seeds]
    candidates = evidence.result.candidates
    if not all(shares) or (len(run.record.views) == 1 and not candidates):
        return None
    means = {v.name: np.mean([each.get(v.name, 0) for each in shares]) for v in run.record.views}
    ranked = sorted(means.items(), key=lambda pair: -pair[1])[:_VIEWS_SHOWN]
    about = "A view is one signal, seen along one path through the graph."
    tables = [table(["view", "share"], [(name, bar(float(x))) for name, x in ranked if x > 0])]
    if candidates:
        about += (
            " The blend's weights were chosen on the validation rows, so its own validation score "
            "is optimistic."
        )
        rows = [(each.name, number(each.valid), bar(each.weight)) for each in candidates]
        tables.append(table(["candidate", "validation", "weight"], rows))
    return joined([note(about), side_by_side(*tables)])


def learning_curves(evidence: Evidence) -> Html | None:
    run = evidence.run
    if not run.seed(run.record.seeds[0]).history():
        return None  # a blend, for one, has no epochs of its own
    loss, score = new_chart("epoch", "loss"), new_chart("epoch", metric_name(run.record.metric))
    for index, seed in enumerate(run.record.seeds):
        epoch, train_loss, valid_loss, valid = np.transpose(run.seed(seed).history())
        style: dict[str, Any] = {"linewidth": 1.2, "marker": "." if len(epoch) == 1 else None}
        loss.plot(epoch, train_loss, color=colour(0), alpha=0.7, **style)
        loss.plot(epoch, valid_loss, color=colour(1), alpha=0.7, **style)
        score.plot(epoch, valid, color=colour(index), **style)
        best = run.seed(seed).outcome["best_epoch"]
        score.plot(best, valid[best - 1], "o", color=colour(index), mec="white", zorder=3)
    for axes in loss, score:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    seeds = [f"seed {seed}" for seed in run.record.seeds]
    return side_by_side(
        figure(loss, "Loss", ["training", "validation"]),
        figure(score, "Validation score. A dot marks the epoch that was kept.", seeds),
    )


def settings(evidence: Evidence) -> Html:
    record = evidence.run.record
    facts = {"run": evidence.run.path.resolve().name, "model": record.model} | record.settings
    facts |= {"task": record.labels.task, "metric": record.metric}
    training = [(key, value) for key, value in facts.items() if value is not None]
    tables = [table(["training", ""], training, "settings")]
    if record.store is not None:
        store = {**record.store, "channel_names": ", ".join(record.store["channel_names"] or ())}
        cells = [(key, element("div", x)) for key, x in store.items() if x not in ("", None)]
        tables.append(table(["store", ""], cells, "settings"))
    return side_by_side(*tables)


def _mean(rows: list[dict[str, Any]], name: str) -> float | None:
    return mean_defined([row[name] for row in rows])
