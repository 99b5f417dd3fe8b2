"""The top of the page: what was predicted from which data, how well, and from which columns."""

from pathlib import PurePath

from polyprep.apply.reporting.evidence import Evidence
from polyprep.apply.reporting.intervals import RunScore, split_sizes, tested_rows
from polyprep.apply.reporting.markup import Html, bar, element, joined, note, number, table
from polyprep.core.errors import InputError
from polyprep.core.times import format_time
from polyprep.inputs.labels import ROLES
from polyprep.runs.reader import RunFolder
from polyprep.settings.names import ERROR_METRICS
from polyprep.store.blueprint import Blueprint

_METRIC_NAMES = {
    "roc-auc": "ROC-AUC",
    "average-precision": "average precision",
    "f1": "F1",
    "rmse": "RMSE",
    "mae": "mean absolute error",
}
_MEANINGS = {
    "roc-auc": "ROC-AUC is the chance that a positive row scores higher than a negative one.",
    "average-precision": "Average precision is the mean precision over all levels of recall.",
    "accuracy": "Accuracy is the share of rows whose likeliest label is the right one.",
    "f1": "F1 is the harmonic mean of precision and recall, for the likeliest label.",
    "rmse": "RMSE is the root of the mean squared error, in the label's own units.",
    "mae": "The error is in the label's own units.",
}
_MODELS = {
    "mlp": "a neural network",
    "trees": "boosted trees",
    "blend": "a blend of models",
    "spreading": "label spreading",
}
_SPLITS = {
    "time": "The earliest rows trained, and the latest were tested.",
    "public": "It is the data set's public split.",
    "random": "Each seed drew its own split at random.",
    "balanced": "Each seed drew its own split, with as many training rows from each class.",
}
_TRUTH_WORDS = "true", "false", "yes", "no", "t", "f", "y", "n"
_COMMON_NAMES = "graph", "edges"
_COLUMNS_SHOWN, _LEAST_SHARE = 12, 0.005


def metric_name(metric: str) -> str:
    return _METRIC_NAMES.get(metric, metric)


def class_name(run: RunFolder, name: object) -> str:
    return f"“{name}”" if _is_word(name) else f"“{run.record.labels.columns[0]} = {name}”"


def title(evidence: Evidence) -> str:
    """Where the label or the data has no name of its own, a class or the store lends one."""
    record, positive = evidence.run.record, evidence.result.positive
    columns, data = record.labels.columns, record.name
    label = f"“{', '.join(columns)}”" if len(columns) <= 3 else f"{len(columns):,} labels"
    if columns == ("label",):
        label = f"“{positive}”" if _is_word(positive) else "the label"
    if data in _COMMON_NAMES and record.store is not None:
        data = PurePath(record.store["path"]).stem
    return f"Predicting {label} in {data}"


def facts(evidence: Evidence) -> Html:
    run = evidence.run
    record, made = run.record, _blueprint(run)
    model = _MODELS.get(record.model) or record.settings.get("model", record.model)
    seeds = f", trained {len(record.seeds)} times with different seeds" * (len(record.seeds) > 1)
    rows = {
        "Task": _task(run, evidence.result.positive),
        "Data": _data(run, made),
        "Cut-off": _cut_off(made),
        "Split": f"{_split(run, made)} {evidence.period}".strip(),
        "Model": f"{model[0].upper()}{model[1:]}{seeds}.",
    }
    cells = (joined([element("dt", k), element("dd", text)]) for k, text in rows.items() if text)
    return element("dl", *cells)


def result(evidence: Evidence) -> Html:
    run, score, baseline = evidence.run, evidence.score, evidence.without_graph
    metric = run.record.metric
    cards = [_card(f"{evidence.part} {metric_name(metric)}", score, "main")]
    if baseline is not None:
        cards.append(_card("without the graph", baseline))
    if evidence.guessing is not None:
        caption = (
            "the same guess for every row" if evidence.has_own_columns else "without the graph"
        )
        cards.append(_card(caption, RunScore(evidence.guessing, None)))
    about = [_MEANINGS[metric], "Lower is better." if metric in ERROR_METRICS else "1 is perfect."]
    if baseline is not None:
        about.append(
            "The score without the graph is that of a model that read only each row's own columns, "
            "on the same split."
        )
    if not evidence.has_own_columns:
        about.append(
            "The rows have no columns of their own, so without the graph one can only guess."
        )
    if score.interval is not None:
        about.append(
            f"An interval allows for the luck of which {tested_rows(run):,} rows were tested, and "
            "not for changes in the data over time."
        )
    text = " ".join([*about, evidence.left_out]).strip()
    return joined([element("div", *cards, class_="cards"), note(text)])


def columns_that_mattered(evidence: Evidence) -> Html | None:
    shown = [each for each in evidence.influences[:_COLUMNS_SHOWN] if each.share >= _LEAST_SHARE]
    shown = shown or list(evidence.influences[:_COLUMNS_SHOWN])
    if not shown or not shown[0].share:
        return None
    rows = [[each.column, each.source, bar(each.share, shown[0].share)] for each in shown]
    if others := [each for each in evidence.influences[len(shown) :] if each.share]:
        share = sum(each.share for each in others)
        rows.append([f"{len(others):,} others", "", f"{share:.1%}"])
    about = (
        f"Each column's share of what moved the scores of {evidence.explained_rows:,} rows. This "
        "describes the model, not the world: columns that say the same thing share the credit."
    )
    return joined([note(about), table(["column", "from", "share"], rows, "words")])


def _is_word(name: object) -> bool:
    """A class that is a number or a truth value means little without its column."""
    return isinstance(name, str) and name.casefold() not in _TRUTH_WORDS


def _card(caption: str, score: RunScore, kind: str = "") -> Html:
    parts: list[object] = [caption, element("b", number(score.value))]
    if score.interval is not None:
        parts.append(element("small", "95% interval {} to {}".format(*map(number, score.interval))))
    return element("div", *parts, class_=kind)


def _blueprint(run: RunFolder) -> Blueprint | None:
    try:
        return run.blueprint()
    except InputError:  # runs of format 1 and of train-full have none
        return None


def _task(run: RunFolder, positive: object) -> str:
    info = run.record.labels
    if info.task == "binary":
        first, second = sorted(info.classes, key=lambda name: name != positive)
        return f"Telling {class_name(run, first)} from {class_name(run, second)}."
    if info.task == "multiclass":
        return f"Choosing one of {len(info.classes):,} classes."
    count = len(info.columns)
    if info.task == "multilabel":
        return f"Answering yes or no for each of {count:,} labels."
    return "Estimating a number." if count == 1 else f"Estimating {count:,} numbers."


def _data(run: RunFolder, made: Blueprint | None) -> str:
    if made is None:
        return f"{run.record.store['nodes']:,} nodes." if run.record.store else ""
    types = "; ".join(f"{name}: {kind.nodes:,}" for name, kind in made.node_types.items())
    types = f" ({types})" if len(made.node_types) > 1 else ""
    rows = f"{made.row_table.count:,} rows, on a graph of " if made.row_table else ""
    return f"{rows}{made.nodes:,} nodes{types} and {made.edges:,} edges."


def _cut_off(made: Blueprint | None) -> str:
    if made is None:
        return ""
    said = ["Each row sees only what came before its own time."] * made.has_dated_rows
    if made.until is not None:
        said.append(f"Nothing from {format_time(made.until, made.time_unit)} on was read.")
    elif not said and made.time_unit is not None:
        said.append("None: every row sees all the edges, whatever their time.")
    return " ".join(said)


def _split(run: RunFolder, made: Blueprint | None) -> str:
    sizes, kind = split_sizes(run), run.record.settings["split"]
    is_dated = made is not None and made.has_dated_rows and not made.splits
    how = _SPLITS.get("time" if kind == "default" and is_dated else kind, "")
    if not any(sizes):
        return how
    train, valid, test = (sizes[role] for role in ROLES.values())
    return f"{train:,} training, {valid:,} validation and {test:,} test rows. {how}".strip()
