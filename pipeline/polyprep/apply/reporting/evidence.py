"""What a report works out beyond the run's own figures, so that training need not."""

import re
import tempfile
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from polyprep.apply.explaining.explainer import Explainer
from polyprep.apply.prediction.batches import ChosenNodes
from polyprep.apply.prediction.predictor import Predictor
from polyprep.apply.reporting.intervals import RunScore, guessing_score, run_score, saved_arrays
from polyprep.core.arrays import Positions
from polyprep.core.errors import InputError
from polyprep.core.events import Advance, Event, Notice, Progress
from polyprep.core.times import format_time
from polyprep.inputs.labels import TEST
from polyprep.models.learning.devices import borrow_torch
from polyprep.models.learning.examples import own_features
from polyprep.models.train import train
from polyprep.runs.compatibility import is_training_store
from polyprep.runs.reader import RunFolder, open_run
from polyprep.runs.records import TrainResult
from polyprep.settings.apply import PredictorSettings, ReportSettings
from polyprep.store.events import is_of_labels
from polyprep.store.folder import StoreFolder
from polyprep.store.records import HISTORY
from polyprep.store.views import View
from polyprep.views.history.signal import histories

_LINKS = {"source": "from", "pair": "from", "target": "to", "both": "of"}
_SHARED_SETTINGS = "split", "seed", "task", "metric", "class_weight", "epochs"
_CANDIDATE_ROWS, _EXPLAINED_VALUES = 2**14, 2**21
_FEWEST_EXPLAINED, _MOST_EXPLAINED = 64, 1000


class Influence(NamedTuple):
    column: str
    source: str  # whose values of it, in words
    share: float


@dataclass(frozen=True)
class Evidence:
    """A figure is None, and a list empty, where it could not be worked out."""

    run: RunFolder
    result: TrainResult
    score: RunScore
    guessing: float | None
    without_graph: RunScore | None = None
    influences: tuple[Influence, ...] = ()
    explained_rows: int = 0
    period: str = ""  # when the test rows are from, as a sentence
    has_own_columns: bool = True
    left_out: str = ""  # why something is missing, as a sentence

    @property
    def part(self) -> str:
        """The rows that the page's figures are of."""
        return "validation" if self.result.test is None else "test"

    @property
    def has_decisions(self) -> bool:
        """Only a binary task has them, and runs of format 1 did not keep the scores for them."""
        return self.result.positive is not None


def gather(run: RunFolder, settings: ReportSettings, progress: Progress) -> Evidence:
    evidence = Evidence(run, run.result(), run_score(run), guessing_score(run))
    if run.record.store is None:
        return evidence
    if (store := _training_store(run, settings.store)) is None:
        why = "The columns that mattered and the score without the graph need the run's store"
        progress(Notice(f"{why}, which has moved or changed. Name it with --store."))
        return replace(evidence, left_out=f"{why}, which was not at hand.")
    chosen = replace(PredictorSettings.taken_from(settings), store=store.path)
    predictor = Predictor(run.path, chosen, progress)
    rows = _spaced(np.arange(store.rows), _CANDIDATE_ROWS)
    tested = rows[predictor.splits.roles(store.row_keys(rows))[0] == TEST]
    explained = tested if len(tested) >= _FEWEST_EXPLAINED else rows
    with borrow_torch(predictor.device, settings.threads):
        influences, count = _influences(predictor, explained)
    period = _period(store, tested, is_sample=len(rows) < store.rows)
    evidence = replace(evidence, influences=influences, explained_rows=count, period=period)
    reads_graph = len(run.record.views) > 1 or run.record.settings.get("order") != 0
    if settings.baseline and reads_graph:
        return _with_baseline(evidence, store, settings, progress)
    return evidence


def _training_store(run: RunFolder, given: str | None) -> StoreFolder | None:
    if given is not None:
        if not is_training_store(run.record, store := StoreFolder.open(given)):
            raise InputError(f"--store {given} is not the store that {run.path} was trained on.")
        return store
    try:
        store = StoreFolder.open(run.store_facts()["path"])
    except InputError:
        return None
    return store if is_training_store(run.record, store) else None


def _with_baseline(
    evidence: Evidence, store: StoreFolder, settings: ReportSettings, progress: Progress
) -> Evidence:
    """Train a model on the same splits, on the rows' own columns alone.

    It is of the run's kind, unless that read none of those columns, as label spreading does not.
    """
    record = evidence.run.record
    if not own_features(store, store.views):
        return replace(evidence, has_own_columns=False)
    kind = record.model if own_features(store, [view.name for view in record.views]) else None
    options = {name: record.settings.get(name) for name in _SHARED_SETTINGS}
    options |= record.label_files or {}
    options |= {"model": kind, "runs": len(record.seeds), "order": 0}
    options |= {"memory": settings.memory, "threads": settings.threads, "scratch": settings.scratch}

    def listen(event: Event) -> None:
        if isinstance(event, Advance):
            progress(replace(event, task=f"without the graph, {event.task}"))

    with tempfile.TemporaryDirectory(prefix="polyprep-", dir=settings.scratch) as folder:
        try:
            other = open_run(train(store=store, out=folder, progress=listen, **options))
        except InputError as error:
            progress(Notice(f"The score without the graph is left out. {error}"))
            return evidence
        if not _same_examples(evidence.run, other):
            why = "The score without the graph is left out: it needs the run's labels and split."
            return replace(evidence, left_out=why)
        return replace(evidence, without_graph=run_score(other))


def _same_examples(run: RunFolder, other: RunFolder) -> bool:
    if any(run.record.inputs[k] != other.record.inputs[k] for k in ("the labels", "the splits")):
        return False
    ours, theirs = (saved_arrays(each, each.record.seeds[0]) for each in (run, other))
    return not (ours and theirs) or np.array_equal(ours["valid_rows"], theirs["valid_rows"])


def _period(store: StoreFolder, tested: Positions, is_sample: bool) -> str:
    if store.row_times is None or not len(tested):
        return ""
    times, unit = store.row_times[tested], store.contents.time_unit
    first, last = (format_time(time, unit).partition(" ")[0] for time in (times.min(), times.max()))
    return f"The test rows are from {'about ' * is_sample}{first}{f' to {last}' * (last != first)}."


def _influences(predictor: Predictor, rows: Positions) -> tuple[tuple[Influence, ...], int]:
    """Each column's share of the absolute contributions to some of `rows`, and how many those are.

    A column's hops and paths are added up first, since they often cancel.
    """
    explainer = Explainer(predictor)
    count = min(max(_EXPLAINED_VALUES // explainer.row_values, _FEWEST_EXPLAINED), _MOST_EXPLAINED)
    rows = _spaced(rows, count)
    batches = predictor.batches(ChosenNodes(rows, True), explainer.step_rows, "explain")
    sums = [_by_source(explainer.table(batch, top=0), predictor.store) for batch in batches]
    totals = pa.concat_tables(sums).group_by(["column", "source"]).aggregate([("size", "sum")])
    whole = compute.sum(totals["size_sum"]).as_py() or 1
    found = [Influence(t["column"], t["source"], t["size_sum"] / whole) for t in totals.to_pylist()]
    return tuple(sorted(found, key=lambda each: (-each.share, each))), len(rows)


def _by_source(why: pa.Table, store: StoreFolder) -> pa.Table:
    """The `size` of what each `column` added to each row, from each `source`."""
    views = why["view"].combine_chunks().dictionary_encode()
    sources = [_sources(store.view(name)) for name in views.dictionary.to_pylist()]
    near, far = (pa.array(each).take(views.indices) for each in zip(*sources, strict=True))
    source = compute.if_else(compute.equal(why["hop"], 0).fill_null(False), near, far)
    table = why.select(["column", "contribution"])
    table = table.append_column("source", source)
    table = table.append_column("row", pa.array(np.cumsum(why["rank"].to_numpy() == 1)))
    sums = table.group_by(["row", "column", "source"]).aggregate([("contribution", "sum")])
    return sums.append_column("size", compute.abs(sums["contribution_sum"]))


def _sources(view: View) -> tuple[str, str]:
    """In words, whose values a view holds at hop 0, and at later hops."""
    contents, end = view.contents, re.split("[:@]", view.name)[-1]
    if view.signal_kind == HISTORY:
        return (_events(view),) * 2
    nodes = "nodes" if view.node_type == contents.target else f"{view.node_type} nodes"
    nodes = f"training {nodes}" if view.uses_labels else nodes
    relations = dict.fromkeys(contents.steps[step].relation for step in view.steps)
    way = f", by {' and '.join(relations)}" if relations and len(contents.relations) > 1 else ""
    if len(contents.ends) > 1 and end in contents.ends:
        return f"the {end}", f"{nodes} near the {end}{way}"
    return "the row itself", f"nearby {nodes}{way}"


def _events(view: View) -> str:
    """A history in words, such as "past pays from the payer to the payee"."""
    history, ends = histories(view.contents)[view.name], list(view.contents.ends)
    nodes = " to ".join(f"the {ends[end] if len(ends) > 1 else 'node'}" for end in history.ends)
    when = "past" if view.contents.events[history.table].dated else "all"
    what = "labels" if is_of_labels(history.table) else history.table
    return f"{when} {what} {_LINKS[history.keyed_by] if history.steps else 'of'} {nodes}"


def _spaced(rows: Positions, most: int) -> Positions:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(np.int64)]
