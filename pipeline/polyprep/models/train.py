"""`polyprep train`: a model of any kind, on the views of a store."""

import json
import os
from contextlib import closing
from dataclasses import fields
from typing import Any

from polyprep.core.events import Notice, Progress, quiet
from polyprep.core.files import Location
from polyprep.models.learning.evaluation import evaluate
from polyprep.models.learning.self_training import fit_in_rounds
from polyprep.models.setup import Setup
from polyprep.runs.checksums import Arrays, pack_arrays
from polyprep.runs.models import EVALUATION, TAUGHT
from polyprep.runs.reader import (
    BLUEPRINT,
    LABEL_VIEWS,
    STORE_ARRAYS,
    RunFolder,
)
from polyprep.runs.records import OPERATOR, RunRecord, TrainResult
from polyprep.runs.saving import earlier_defaults, recorded_decisions, recorded_settings, start_run
from polyprep.settings.inputs import LabelSettings, listed
from polyprep.settings.train import TrainSettings
from polyprep.store.polynomials import COEFFICIENTS


def train(
    *, config: str | os.PathLike[str] | None = None, progress: Progress = quiet, **options: Any
) -> TrainResult:
    """Train a model on a store, or carry on where the same call was interrupted.

    Args:
        config: A TOML file, whose `[train]` table gives settings. Keywords override it.
        progress: Called with each notice and each step forward.
        **options: The flags of `polyprep train`, with underscores: `store`, `model`, `split`,
            `runs`, `out` and the rest.

    Returns:
        The scores and the run folder. It can be passed to `predict`, `report` and `load_run`.

    Example:
        >>> result = polyprep.train(store="stores/cora.zarr", model="blend", runs=3)
        >>> result.valid, result.test
    """
    settings = TrainSettings.load(config, **options)
    # First, so that nothing is replaced by a request that is then refused.
    setup = Setup(settings, progress)
    if kept := earlier_defaults(settings.out, _record(setup)):
        setup.trainer = setup.trainer_with(**kept)
    if settings.overwrite:  # without it, the run folder may still hold the views
        setup.require_label_views()
    with (
        closing(setup.trainer),
        start_run(settings, _record(setup), _store_files(setup), progress) as run,
    ):
        for seed in setup.seeds:
            if run.is_finished(seed):
                progress(Notice(f"Seed {seed} is already trained."))
            else:
                _train_seed(run, setup, seed)
        return run.result()


def _train_seed(run: RunFolder, setup: Setup, seed: int) -> None:
    data, examples = setup.seed_data(seed, run.path / LABEL_VIEWS), setup.examples
    trainer, where = setup.trainer, (run.seed(seed), f"seed {seed}")
    if setup.settings.self_training and not trainer.heeds_self_training:
        fitted = fit_in_rounds(trainer, data, *where)
    else:
        fitted = trainer.fit(data, *where)
    scores = fitted.valid_scores, fitted.test_scores
    found = evaluate(setup.scorer, examples.labels, data.split, *scores, *examples.ids)
    arrays = {EVALUATION: found.arrays}
    if data.training_labels:
        arrays[TAUGHT] = data.training_labels
    run.seed(seed).finish(
        fitted.model, {"seed": seed, "valid": fitted.valid} | found.summary, arrays
    )


def _record(setup: Setup) -> RunRecord:
    store, views = setup.store, setup.trainer.views
    rounds = {} if (count := setup.settings.self_training) is None else {"self_training": count}
    facts = {
        "path": store.path,
        "nodes": store.contents.nodes,
        "channels": views[0].channels,
        "channel_names": views[0].channel_names,
        "basis": store.view(views[0].name).basis,
    }
    return RunRecord(
        command="train",
        model=setup.settings.model,
        name=store.contents.name,
        settings=recorded_settings(setup.settings, setup.trainer.recipe | rounds),
        decisions=recorded_decisions(setup.settings),
        inputs=setup.examples.fingerprints(views),
        labels=setup.examples.info,
        metric=setup.scorer.metric,
        seeds=setup.seeds,
        views=views,
        store=facts | {name: getattr(store, name) for name in OPERATOR},
        defaults=[name for name in setup.trainer.recipe if getattr(setup.settings, name) is None],
        label_files=_label_files(setup.settings),
    )


def _label_files(settings: TrainSettings) -> dict[str, str] | None:
    """The settings that read --labels and --splits again, or None if either was held in memory."""
    found = {}
    for setting in fields(LabelSettings):
        if (value := getattr(settings, setting.name)) is setting.default:
            continue
        if setting.name in ("labels", "splits"):
            if not isinstance(value, str):
                return None
            found[setting.name] = Location.of(value).url
        elif value != setting.default:
            found[setting.name] = value if isinstance(value, str) else ",".join(listed(value))
    return found


def _store_files(setup: Setup) -> dict[str, bytes]:
    """What a run needs to know of its store, in order to score another and to have one made."""
    arrays: Arrays = {}
    views = setup.trainer.views
    for name, polynomials in setup.examples.polynomials(views).items():
        view, prefix = setup.store.spectral_view(name), f"{name}/" if arrays else ""
        arrays |= {prefix + key: getattr(polynomials, key) for key in COEFFICIENTS}
        arrays |= {f"{prefix}offset": view.offset, f"{prefix}scale": view.scale}
    blueprint = setup.store.blueprint(view.name for view in views)
    return {STORE_ARRAYS: pack_arrays(arrays), BLUEPRINT: json.dumps(blueprint).encode()}
