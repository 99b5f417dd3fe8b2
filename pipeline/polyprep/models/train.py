"""`polyprep train`: a model of any kind, on the views of a store."""

import json
import os
from contextlib import closing
from typing import Any

from polyprep.core.events import Notice, Progress, quiet
from polyprep.models.learning.evaluation import evaluate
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
from polyprep.runs.saving import recorded_decisions, recorded_settings, start_run
from polyprep.settings.train import TrainSettings
from polyprep.store.polynomials import COEFFICIENTS


def train(
    *, config: str | os.PathLike[str] | None = None, progress: Progress = quiet, **options: Any
) -> TrainResult:
    """Train on a store, or carry on where the same call was interrupted.

    `options` are the flags of `polyprep train`, with underscores. The result holds the scores and
    the run folder, and can be passed to `predict` and `report`.
    """
    settings = TrainSettings.load(config, **options)
    # First, so that nothing is replaced by a request that is then refused.
    setup = Setup(settings, progress)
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
    fitted = setup.trainer.fit(data, run.seed(seed), f"seed {seed}")
    scores, ids = (fitted.valid_scores, fitted.test_scores), setup.store.ids_of(examples.rows)
    found = evaluate(setup.scorer, examples.labels, data.split, *scores, ids)
    arrays = {EVALUATION: found.arrays} | ({TAUGHT: data.taught} if data.taught else {})
    run.seed(seed).finish(
        fitted.model, {"seed": seed, "valid": fitted.valid} | found.summary, arrays
    )


def _record(setup: Setup) -> RunRecord:
    store, views = setup.store, setup.trainer.views
    first = store.view(views[0].name)
    facts = {
        "path": store.path,
        "nodes": store.contents.nodes,
        "channels": views[0].channels,
        "channel_names": views[0].channel_names,
        "basis": store.basis if first.is_spectral else None,
    }
    return RunRecord(
        command="train",
        model=setup.settings.model,
        name=store.name,
        settings=recorded_settings(setup.settings, setup.trainer.recipe),
        decisions=recorded_decisions(setup.settings),
        inputs=setup.examples.fingerprints(views),
        labels=setup.examples.info,
        metric=setup.scorer.metric,
        seeds=setup.seeds,
        views=views,
        store=facts | {name: getattr(store, name) for name in OPERATOR},
    )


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
