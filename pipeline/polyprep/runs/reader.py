"""Reading a run folder. Every file is checked against its checksum as it is read."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import numpy as np

from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError
from polyprep.inputs.labels import LabelInfo
from polyprep.runs.compatibility import check_views
from polyprep.runs.decisions import Goal, parse_top_k
from polyprep.runs.figures import mean_figures, pick_threshold
from polyprep.runs.files import (
    RECORD,
    STORE_ARRAYS,
    DamagedRunError,
    read_checked,
    unpack_arrays,
)
from polyprep.runs.models import ModelFolder
from polyprep.runs.records import (
    CandidateResult,
    Outcome,
    RunRecord,
    SeedResult,
    TrainedView,
    TrainingStore,
    TrainResult,
)
from polyprep.runs.upgrade import read_blueprint, read_record, upgraded_blueprint
from polyprep.settings.names import ERROR_METRICS
from polyprep.store.blueprint import Blueprint
from polyprep.store.events import is_of_labels
from polyprep.store.folder import StoreFolder
from polyprep.store.polynomials import COEFFICIENTS, Polynomials

T = TypeVar("T")


@dataclass(frozen=True)
class RunFolder:
    """Get one from `open_run`."""

    path: Path
    record: RunRecord
    saved: Mapping[str, Any]  # run.json as it was read, with its format and its checksums

    def seed(self, seed: int) -> ModelFolder:
        return ModelFolder(self.path / f"seed-{seed}", self.saved["format"])

    def result(self) -> TrainResult:
        record, folders = self.record, list(map(self.seed, self.record.seeds))
        outcomes = [folder.outcome for folder in folders]
        runs = [_build(SeedResult, outcome) for outcome in outcomes]
        tests = [run.test for run in runs if run.test is not None]
        result = TrainResult(
            run=str(self.path),
            metric=record.metric,
            valid=float(np.mean([run.valid for run in runs])),
            test=float(np.mean(tests)) if tests else None,
            runs=runs,
            candidates=_mean_candidates(outcomes),
        )
        evaluations = [kept for folder in folders if (kept := folder.evaluation())]
        if len(evaluations) < len(folders):
            return result
        figures = [outcome["metrics"] for outcome in outcomes]
        if record.labels.task == "binary":
            goal = Goal.parse(record.decisions.get("threshold"))
            top_k = parse_top_k(record.decisions.get("top_k"))
            for place, kept in enumerate(evaluations):
                figures[place] = figures[place] | kept.decision_figures(goal, top_k)
            positive = record.labels.classes[self.positive()]
            result = replace(result, threshold=pick_threshold(goal, evaluations), positive=positive)
        return replace(result, metrics=mean_figures(figures))

    def best_seed(self) -> int:
        """The one with the best validation score."""
        best = min if self.record.metric in ERROR_METRICS else max
        return best(self.record.seeds, key=lambda seed: self.seed(seed).outcome["valid"])

    def positive(self) -> int:
        """The place of a binary task's positive class among the classes."""
        return self.seed(self.record.seeds[0]).outcome["positive"] or 0

    def store_facts(self) -> TrainingStore:
        """What the run recorded of its store. Refuses a run that was not trained on one."""
        if self.record.store is None:
            raise InputError(
                f"{self.path} was made by {self.record.command}, whose models need the graph. "
                "Use a run of `polyprep train`."
            )
        return self.record.store

    def blueprint(self) -> Blueprint:
        """How the views that the run was trained on were made."""
        return Blueprint.from_json(upgraded_blueprint(self.saved_blueprint()))

    def saved_blueprint(self) -> dict[str, Any]:
        """blueprint.json as it was written, by whichever version."""
        self.store_facts()
        return read_blueprint(self.path, self.saved["files"])

    def check_store(self, store: StoreFolder) -> None:
        """Refuse a store that lacks a view of the run's, or made it in another way."""
        self.store_facts()
        check_views(self.record, store)
        has_paths = any("/" in view.name for view in self.record.views)
        for name, relation in self.blueprint().relations.items() if has_paths else ():
            if store.contents.relations.get(name, relation).directed != relation.directed:
                was = "directed" if relation.directed else "undirected"
                raise InputError(
                    f"The relation {name} was {was} in training, and in {store.path} it is not. "
                    "Precompute it with --like and the run's folder."
                )
        for name, events in store.contents.events.items():
            before = self.blueprint().events.get(name) if is_of_labels(name) else None
            if before is not None and before.delay != events.delay:
                raise InputError(
                    f"{store.path} has another --label-delay than the run's store had. Precompute "
                    "it with --like and the run's folder."
                )

    def weights(self, store: StoreFolder) -> Floats:
        """Each seed's filter on the stored vectors of `store`, as (seeds, order+1, channels)."""
        self.check_store(store)
        filters = [found for seed in self.record.seeds if (found := self.seed(seed).filter())]
        if len(filters) < len(self.record.seeds):
            head = self.record.settings.get("head", "filter")
            what = f"has the {head} head, which" if head != "filter" else "has a model that"
            raise InputError(
                f"{self.path} {what} learns no single filter. Train with --model mlp and "
                "--head filter, on the spectral view."
            )
        stored = store.spectral_view(self.record.views[0].name).polynomials
        return np.stack([found.weights_on(stored) for found in filters])


def open_run(path: str | os.PathLike[str]) -> RunFolder:
    """A run whose training has finished."""
    run = read_run(Path(path).expanduser())
    if not all(run.seed(seed).is_finished for seed in run.record.seeds):
        raise InputError(
            f"{run.path} has not finished training. Run the same `polyprep {run.record.command}` "
            "command again to carry on."
        )
    if run.record.store is None:
        return run
    return replace(run, record=replace(run.record, views=_with_polynomials(run)))


def read_run(folder: Path) -> RunFolder:
    """A run that may be unfinished or damaged, from run.json alone: no view has its polynomials."""
    path = folder / RECORD
    if not path.is_file():
        raise InputError(
            f"{folder} is not a run: it has no {RECORD}. Give the folder that training printed."
        )
    try:
        saved = read_record(path)
        labels = {k: tuple(v) if isinstance(v, list) else v for k, v in saved["labels"].items()}
        views = [_build(TrainedView, view) for view in saved["views"]]
        record = _build(RunRecord, saved | {"labels": _build(LabelInfo, labels), "views": views})
    except (KeyError, TypeError, AttributeError) as error:
        raise DamagedRunError(path, error) from error
    return RunFolder(folder, record, saved)


def favard_parameters(run_path: str | os.PathLike[str]) -> tuple[Floats, Floats]:
    """γ and √β as (order+1, channels), from the seed with the best validation score."""
    run = open_run(run_path)
    run.store_facts()
    found = run.seed(run.best_seed()).filter()
    if found is None or not found.parameters.keys() >= {"gamma", "sqrt_beta"}:
        raise InputError(
            f"{run.path} has no γ and √β. Train with --basis favard and --head filter."
        )
    return found.parameters["gamma"], found.parameters["sqrt_beta"]


def _with_polynomials(run: RunFolder) -> list[TrainedView]:
    store, views, path = run.store_facts(), list(run.record.views), run.path / STORE_ARRAYS
    arrays = unpack_arrays(read_checked(path, run.saved["files"]), path)
    for place, view in enumerate(views):
        prefix = f"{view.name}/" if place else ""
        if store["basis"] is not None and prefix + COEFFICIENTS[0] in arrays:
            tables = (arrays[prefix + name] for name in COEFFICIENTS)
            polynomials = Polynomials(store["basis"], store["nodes"], *tables)
            views[place] = replace(view, polynomials=polynomials)
    return views


def _mean_candidates(outcomes: list[Outcome]) -> list[CandidateResult]:
    """Each of a blend's candidates, with its score and its weight as means over the seeds."""
    by_name: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        for candidate in outcome.get("candidates", ()):
            by_name.setdefault(candidate["name"], []).append(candidate)
    return [
        CandidateResult(
            name,
            each[0]["model"],
            each[0]["views"],
            valid=fmean(candidate["valid"] for candidate in each),
            weight=sum(candidate["weight"] for candidate in each) / len(outcomes),
        )
        for name, each in by_name.items()
    ]


def _build(kind: type[T], values: Mapping[str, Any]) -> T:
    """A dataclass from the keys that it knows, so that a later release may add others."""
    names = (field.name for field in fields(kind))  # type: ignore[arg-type]
    return kind(**{name: values[name] for name in names if name in values})
