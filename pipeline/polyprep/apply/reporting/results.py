"""The sections on how training went."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from polyprep.apply.reporting.charts import colour, figure, new_chart, side_by_side
from polyprep.apply.reporting.markup import Html, element, joined, note, table
from polyprep.runs.figures import mean_defined
from polyprep.runs.reader import RunFolder

_UNDEFINED = "–"


def scores(run: RunFolder) -> Html:
    result = run.result()
    rows: list[list[object]] = [
        [r.seed, _number(r.valid), _number(r.test), run.best_epoch(r.seed), r.epochs]
        for r in result.runs
    ]
    cards = [
        element("div", element("b", _number(score)), f"{name} {result.metric}{_spread(each)}")
        for name, score, each in (
            ("test", result.test, [r.test for r in result.runs]),
            ("validation", result.valid, [r.valid for r in result.runs]),
        )
        if score is not None
    ]
    header = ["seed", "validation", "test", "best epoch", "epochs"]
    shown = slice(None if run.history(run.record.seeds[0]) else 3)
    tables = [table(header[shown], (row[shown] for row in rows))]
    if result.metrics:
        figures = [[name, *map(_number, pair.values())] for name, pair in result.metrics.items()]
        tables.append(table(["metric", "validation", "test"], figures))
    return joined([element("div", *cards, class_="cards"), side_by_side(*tables)])


def views(run: RunFolder) -> Html | None:
    """Which views mattered, and in a blend, which candidates."""
    shares, candidates = list(map(run.importance, run.record.seeds)), run.result().candidates
    if not all(shares) or (len(run.record.views) == 1 and not candidates):
        return None
    means = {v.name: np.mean([each.get(v.name, 0) for each in shares]) for v in run.record.views}
    ranked = sorted(means.items(), key=lambda pair: -pair[1])
    parts = [
        note("Each view's share in the model's answers, averaged over the seeds."),
        table(["view", "share"], [(name, _bar(float(share))) for name, share in ranked]),
    ]
    if candidates:
        about = (
            "The blend's weights were chosen on the validation rows, so its own validation score "
            "is optimistic."
        )
        rows = [(c.name, _number(c.valid), _bar(c.weight), len(c.views)) for c in candidates]
        parts += [note(about), table(["candidate", "validation", "weight", "views"], rows)]
    return joined(parts)


def learning_curves(run: RunFolder) -> Html | None:
    if not run.history(run.record.seeds[0]):
        return None  # a blend has no epochs of its own
    loss, score = new_chart("epoch", "loss"), new_chart("epoch", run.record.metric)
    for index, seed in enumerate(run.record.seeds):
        epoch, train_loss, valid_loss, valid = np.transpose(run.history(seed))
        style: dict[str, Any] = {"linewidth": 1.2, "marker": "." if len(epoch) == 1 else None}
        loss.plot(epoch, train_loss, color=colour(0), alpha=0.7, **style)
        loss.plot(epoch, valid_loss, color=colour(1), alpha=0.7, **style)
        score.plot(epoch, valid, color=colour(index), **style)
        best = run.best_epoch(seed)
        score.plot(best, valid[best - 1], "o", color=colour(index), mec="white", zorder=3)
    for axes in loss, score:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    seeds = [f"seed {seed}" for seed in run.record.seeds]
    return side_by_side(
        figure(loss, "Loss", ["training", "validation"]),
        figure(score, "Validation score. A dot marks the epoch that was kept.", seeds),
    )


def by_class(run: RunFolder) -> Html:
    by_label: dict[Any, list[dict[str, Any]]] = {}
    for seed in run.record.seeds:
        for row in run.classes(seed):
            by_label.setdefault(row["label"], []).append(row)
    regression = run.record.labels.task == "regression"
    names = ["rmse"] if regression else ["precision", "recall", "f1"]
    cell = _number if regression else _bar
    rows = [
        [label, f"{_mean(seeds, 'rows'):,.0f}", *(cell(_mean(seeds, name)) for name in names)]
        for label, seeds in by_label.items()
    ]
    part = "validation" if run.result().test is None else "test"
    about = f"On the {part} rows, averaged over the seeds. A dash marks an undefined figure."
    return joined([note(about), table(["label", "rows", *names], rows)])


def settings(run: RunFolder) -> Html:
    record = run.record
    facts = record.settings | {"task": record.labels.task, "metric": record.metric}
    training = [(key, value) for key, value in facts.items() if value is not None]
    tables = [table(["training", ""], training, "settings")]
    if record.store is not None:
        store = record.store | {"channel_names": ", ".join(record.store["channel_names"] or ())}
        cells = [(key, element("div", value)) for key, value in store.items() if value != ""]
        tables.append(table(["store", ""], cells, "settings"))
    return side_by_side(*tables)


def _mean(rows: list[dict[str, Any]], name: str) -> float | None:
    return mean_defined([row[name] for row in rows])


def _spread(values: list[Any]) -> str:
    if len(values) < 2 or None in values:
        return ""
    return f", mean of {len(values)} seeds (s.d. {np.std(values, ddof=1):.2g})"


def _number(value: float | None) -> str:
    return _UNDEFINED if value is None else f"{value:#.4g}".rstrip(".")


def _bar(share: float | None) -> object:
    if share is None:
        return _UNDEFINED
    return joined([f"{share:.3f}", element("meter", value=f"{share:.3f}")])
