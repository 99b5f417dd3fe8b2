"""`reproduce classification`: the published table of node classification, measured again."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from polyprep.core.errors import InputError
from polyprep.core.events import Progress, quiet
from polyprep.inputs.named.catalog import canonical_name
from polyprep.paper.fullgraph import pyg_layers
from polyprep.paper.fullgraph.models import MODELS
from polyprep.paper.fullgraph.published import ACCURACY, Estimate
from polyprep.paper.fullgraph.train import load_checked, train_on
from polyprep.runs.records import TrainResult
from polyprep.settings.inputs import listed
from polyprep.settings.reproduce import ClassificationSettings
from polyprep.settings.train_full import TrainFullSettings

TOLERANCE = 0.015


@dataclass(frozen=True)
class Comparison:
    """Test scores, as fractions. `reached` is None where nothing was published."""

    dataset: str
    model: str
    run: str
    metric: str
    tests: list[float]
    measured: Estimate
    published: Estimate | None
    reached: bool | None


@dataclass(frozen=True)
class ClassificationResult:
    """One comparison for each data set and model."""

    comparisons: list[Comparison]


def reproduce_classification(
    *, config: str | os.PathLike[str] | None = None, progress: Progress = quiet, **options: Any
) -> ClassificationResult:
    """Measure the published table of node classification again.

    Each model is trained on balanced splits of each data set, and finished runs are reused.

    Args:
        config: A TOML file of settings, which keywords override.
        progress: Called with each progress event and warning.
        **options: The flags of `polyprep reproduce classification`, with underscores.

    Example:
        >>> result = polyprep.reproduce_classification(datasets="chameleon", runs=3)
        >>> [each.reached for each in result.comparisons]
    """
    settings = ClassificationSettings.load(config, **options)
    models, comparisons = _models(settings.models), []
    datasets = [canonical_name(name) for name in _names(settings.datasets, "--datasets")]
    for dataset in datasets[1:]:  # a missing file should stop it now, and not after an hour
        load_checked(_job(settings, dataset, models[0]), progress)
    for dataset in datasets:
        for model in models:
            job = _job(settings, dataset, model)
            result = train_on(load_checked(job, progress), job, progress)
            comparisons.append(_compare(dataset, model, result))
    return ClassificationResult(comparisons)


def bootstrap(scores: list[float]) -> Estimate:
    """The mean, and the longer arm of its 95% bootstrap interval, as the published table has it."""
    mean = float(np.mean(scores))
    if len(scores) < 2:
        return Estimate(mean)
    found = stats.bootstrap([scores], np.mean, method="percentile", rng=0).confidence_interval
    return Estimate(mean, float(max(mean - found.low, found.high - mean)))


def is_reached(measured: Estimate, published: Estimate) -> bool:
    """Whether it is at most 1.5 points short, or the two intervals overlap."""
    overlap = (measured.margin or 0) + published.margin if published.margin else 0
    return published.mean - measured.mean <= max(TOLERANCE, overlap)


def _compare(dataset: str, model: str, result: TrainResult) -> Comparison:
    tests = [run.test for run in result.runs if run.test is not None]
    measured, published = bootstrap(tests), ACCURACY.get((model, dataset))
    reached = None if published is None else is_reached(measured, published)
    run, metric = result.run, result.metric
    return Comparison(dataset, model, run, metric, tests, measured, published, reached)


def _job(settings: ClassificationSettings, dataset: str, model: str) -> TrainFullSettings:
    shared = "data_dir", "runs", "device", "threads", "overwrite"
    return TrainFullSettings.load(
        dataset=dataset,
        model=model,
        split="balanced",
        out=os.path.join(settings.out, f"{dataset}-{model}"),
        **{name: getattr(settings, name) for name in shared},
    )


def _models(given: object) -> list[str]:
    names = _names(given, "--models")
    models = list(MODELS) if names == ["all"] else names
    for model in models:
        if model not in MODELS:
            raise InputError(f"There is no model {model!r}. Choose all, or {', '.join(MODELS)}.")
        if model in pyg_layers.LAYERS:
            pyg_layers.require_pyg(model)
    return models


def _names(given: object, flag: str) -> list[str]:
    if not (words := " ".join(listed(given)).lower().split()):
        raise InputError(f"{flag} must be one or more names, not {given!r}.")
    return list(dict.fromkeys(words))
