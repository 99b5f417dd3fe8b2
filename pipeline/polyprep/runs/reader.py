"""Reading a run folder. Every file is checked against its checksum as it is read."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from polyprep.core.errors import InputError
from polyprep.inputs.labels import LabelInfo
from polyprep.inputs.transforms import Floats
from polyprep.runs.checksums import (
    FILES,
    Arrays,
    DamagedRunError,
    read_json,
    read_vouched,
    unpack_arrays,
)
from polyprep.runs.compatibility import check_store
from polyprep.runs.figures import run_figures
from polyprep.runs.filters import Filter
from polyprep.runs.models import EVALUATION, MODEL, ModelFolder
from polyprep.runs.records import (
    CandidateResult,
    Epoch,
    RunRecord,
    SeedResult,
    TrainedView,
    TrainResult,
)
from polyprep.runs.upgrade import positive_of_format_1, upgraded
from polyprep.settings.names import ERROR_METRICS
from polyprep.store.events import is_of_labels
from polyprep.store.polynomials import COEFFICIENTS, Polynomials

if TYPE_CHECKING:
    from polyprep.store.reader import Store

RECORD, STORE_ARRAYS, BLUEPRINT = "run.json", "store.safetensors", "blueprint.json"
REPORT, LABEL_VIEWS = "report.html", "label-views"
T = TypeVar("T")


@dataclass(frozen=True)
class RunFolder:
    path: Path
    record: RunRecord
    sealed: Mapping[str, Any]  # all that run.json holds

    def seed(self, seed: int) -> ModelFolder:
        return ModelFolder(self.path / f"seed-{seed}", FILES in self.sealed)

    def is_finished(self, seed: int) -> bool:
        return self.seed(seed).is_finished

    def outcome(self, seed: int) -> dict[str, Any]:
        """What the seed's `result.json` holds."""
        return self.seed(seed).outcome

    def result(self) -> TrainResult:
        record, seeds = self.record, self.record.seeds
        runs, evaluations = self._seed_results(), list(map(self.evaluation, seeds))
        tests = [run.test for run in runs if run.test is not None]
        valid, test = np.mean([run.valid for run in runs]), float(np.mean(tests)) if tests else None
        outcomes = list(map(self.outcome, seeds))
        figures = run_figures(outcomes, evaluations, record.labels, record.decisions)
        by_name: dict[str, list[CandidateResult]] = {}
        for candidate in chain.from_iterable(map(self.candidates, seeds)):
            by_name.setdefault(candidate.name, []).append(candidate)
        figures["candidates"] = [
            replace(
                each[0],
                valid=fmean(c.valid for c in each),
                weight=sum(c.weight for c in each) / len(seeds),
            )
            for each in by_name.values()
        ]
        return TrainResult(str(self.path), record.metric, float(valid), test, runs, **figures)

    def best_seed(self) -> int:
        """The one with the best validation score."""
        best = min if self.record.metric in ERROR_METRICS else max
        return best(self._seed_results(), key=lambda result: result.valid).seed

    def positive(self) -> int:
        """The place of a binary task's positive class among the classes."""
        outcome = self.outcome(self.record.seeds[0])
        if "positive" not in outcome:
            return positive_of_format_1(self.record.labels, outcome)
        return int(outcome["positive"])

    def history(self, seed: int) -> list[Epoch]:
        """Empty for a model that has no epochs of its own, such as a blend."""
        return self.seed(seed).history()

    def best_epoch(self, seed: int) -> int:
        return int(self.outcome(seed)["best_epoch"])

    def classes(self, seed: int) -> list[dict[str, Any]]:
        """`Scorer.by_class` on the test rows, or on the validation rows if there are none."""
        return list(self.outcome(seed)["classes"])

    def evaluation(self, seed: int) -> Arrays | None:
        """The arrays of `learning.evaluation.evaluate`. Format 1 did not keep them."""
        folder = self.seed(seed)
        return folder.arrays(EVALUATION) if folder.has(EVALUATION) else None

    def importance(self, seed: int) -> dict[str, float]:
        """Each view's share in the model's answers. Format 1 did not measure it."""
        return dict(self.outcome(seed).get("importance", {}))

    def candidates(self, seed: int) -> list[CandidateResult]:
        """Empty unless the model is a blend."""
        return [_build(CandidateResult, each) for each in self.outcome(seed).get("candidates", ())]

    def model(self, seed: int) -> Arrays:
        return self.seed(seed).arrays(MODEL)

    def filter(self, seed: int) -> Filter | None:
        """The filter that was learned on the first spectral view, if the model has one."""
        return self.seed(seed).filter()

    def polynomials(self, view: str | None = None) -> Polynomials | None:
        """Those of a spectral view of the training store, by default the first, up to the run's
        order. None if the run reads no such view."""
        spectral = self.record.spectral_views
        if not spectral or view not in (None, *spectral):
            return None
        store, arrays = self.store_facts(), self.store_arrays()
        prefix = "" if view in (None, spectral[0]) else f"{view}/"
        tables = (arrays[prefix + name] for name in COEFFICIENTS)
        return Polynomials(store["basis"], store["nodes"], *tables)

    def store_facts(self) -> dict[str, Any]:
        if self.record.store is None:
            raise InputError(
                f"{self.path} was made by {self.record.command}, whose models need the graph. "
                "Use a run of `polyprep train`."
            )
        return self.record.store

    def store_arrays(self) -> Arrays:
        path = self.path / STORE_ARRAYS
        return unpack_arrays(read_vouched(path, self.sealed), path)

    def check_store(self, store: "Store") -> None:
        """Refuse a store that lacks a view of the run's, or made it in another way."""
        self.store_facts()
        check_store(self.record, store)
        for name, now in store.contents.events.items():
            before = read_blueprint(self.path).get("events", {}) if is_of_labels(name) else {}
            if name in before and before[name]["delay"] != now.delay:
                raise InputError(
                    f"{store.path} has another --label-delay than the run's store had. Precompute "
                    "it with --like and the run's folder."
                )

    def weights(self, store: "Store") -> Floats:
        """Each seed's filter on the stored vectors of `store`, as (seeds, order+1, channels)."""
        self.check_store(store)
        filters = [self.filter(seed) for seed in self.record.seeds]
        if any(found is None for found in filters):
            head = self.record.settings.get("head", "filter")
            what = f"has the {head} head, which" if head != "filter" else "has a model that"
            raise InputError(
                f"{self.path} {what} learns no single filter. Train with --model mlp and "
                "--head filter, on the spectral view."
            )
        view = self.record.spectral_views[0]
        return np.stack([found.weights(store, view) for found in filters if found])

    def _seed_results(self) -> list[SeedResult]:
        return [_build(SeedResult, self.outcome(seed)) for seed in self.record.seeds]


def open_run(path: str | os.PathLike[str]) -> RunFolder:
    """A run whose training has finished."""
    run = read_run(Path(path).expanduser())
    if not all(map(run.is_finished, run.record.seeds)):
        raise InputError(
            f"{run.path} has not finished training. Run the same `polyprep {run.record.command}` "
            "command again to carry on."
        )
    return run


def read_run(folder: Path) -> RunFolder:
    """A run of any format, finished or not."""
    path = folder / RECORD
    if not path.is_file():
        raise InputError(
            f"{folder} is not a run: it has no {RECORD}. Give the folder that training printed."
        )
    try:
        found = upgraded(read_json(path), path)
        labels = {k: tuple(v) if isinstance(v, list) else v for k, v in found["labels"].items()}
        views = [_build(TrainedView, view) for view in found["views"]]
        record = _build(RunRecord, found | {"labels": _build(LabelInfo, labels), "views": views})
    except (KeyError, TypeError, AttributeError) as error:
        raise DamagedRunError(path, error) from error
    return RunFolder(folder, record, found)


def read_blueprint(path: str | os.PathLike[str]) -> dict[str, Any]:
    """`Store.blueprint` of the store and the views that a run was trained on."""
    run = open_run(path)
    run.store_facts()
    if FILES not in run.sealed:
        raise InputError(
            f"{run.path} has run format 1, which does not record how its store was made. Repeat "
            "the `polyprep train` command that made it: that adds the record, and trains nothing."
        )
    return dict(json.loads(read_vouched(run.path / BLUEPRINT, run.sealed)))


def favard_parameters(run_path: str | os.PathLike[str]) -> tuple[Floats, Floats]:
    """γ and √β as (order+1, channels), from the seed with the best validation score."""
    run = open_run(run_path)
    run.store_facts()
    found = run.filter(run.best_seed())
    if found is None or not found.parameters.keys() >= {"gamma", "sqrt_beta"}:
        raise InputError(
            f"{run.path} has no γ and √β. Train with --basis favard and --head filter."
        )
    return found.parameters["gamma"], found.parameters["sqrt_beta"]


def _build(kind: type[T], values: Mapping[str, Any]) -> T:
    """A dataclass from the keys that it knows, so that a later release may add others."""
    names = (field.name for field in fields(kind))  # type: ignore[arg-type]
    return kind(**{name: values[name] for name in names if name in values})
