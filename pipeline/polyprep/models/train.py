"""`polyprep train`: a model of any kind, on the views of a store."""

import os
from contextlib import closing
from dataclasses import fields, replace
from typing import Any

from polyprep.core.events import Notice, Progress, quiet
from polyprep.core.files import Location
from polyprep.models.learning.evaluation import evaluate
from polyprep.models.self_training import fit_in_rounds
from polyprep.models.setup import Setup
from polyprep.runs import saving
from polyprep.runs.compatibility import describe_store
from polyprep.runs.files import EVALUATION, LABEL_VIEWS, TRAINING_LABELS
from polyprep.runs.reader import RunFolder
from polyprep.runs.records import Outcome, RunRecord, TrainResult
from polyprep.settings.inputs import LabelSettings, listed
from polyprep.settings.train import TrainSettings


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
    if kept := saving.earlier_defaults(settings.out, _record(setup)):
        setup.trainer = setup.trainer_with(**kept)
    if settings.overwrite:  # without it, the run folder may still hold the views
        setup.require_label_views()
    with (
        closing(setup.trainer),
        saving.start_run(settings, _record(setup), setup.store, progress) as run,
    ):
        for seed in setup.seeds:
            if run.seed(seed).is_finished:
                progress(Notice(f"Seed {seed} is already trained."))
            else:
                _train_seed(run, setup, seed)
        return run.result()


def _train_seed(run: RunFolder, setup: Setup, seed: int) -> None:
    trainer, examples, folder = setup.trainer, setup.examples, run.seed(seed)
    data = setup.seed_data(seed, run.path / LABEL_VIEWS)
    data = replace(data, title=f"seed {seed}", folder=folder)
    if setup.settings.self_training and not trainer.does_self_training:
        fitted = fit_in_rounds(trainer, data)
    else:
        fitted = trainer.fit(data)
    outcome, kept = evaluate(fitted, setup.scorer, examples.labels, data.split, examples.ids)
    arrays = {EVALUATION: kept}
    if (training := data.training_labels) is not None:
        arrays[TRAINING_LABELS] = {"rows": training.rows, "labels": training.labels}
    folder.finish(fitted, Outcome(seed=seed) | outcome, arrays)


def _record(setup: Setup) -> RunRecord:
    settings, views, recipe = setup.settings, setup.trainer.views, setup.trainer.recipe
    rounds = {} if settings.self_training is None else {"self_training": settings.self_training}
    return RunRecord(
        command="train",
        model=settings.model,
        name=setup.store.contents.name,
        settings=saving.recorded_settings(settings, recipe | rounds),
        decisions=saving.recorded_decisions(settings),
        inputs=setup.examples.fingerprints(views),
        labels=setup.examples.info,
        metric=setup.scorer.metric,
        seeds=setup.seeds,
        views=views,
        store=describe_store(setup.store, views[0]),
        defaults=[name for name in recipe if getattr(settings, name) is None],
        label_files=_label_files(settings),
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
