"""Models that are trained on the way to a seed's own: a blend's candidates, and the rounds of
self-training. Each is kept once it is finished, so that a stop costs only the one in hand."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from polyprep.core.events import Notice
from polyprep.models.kinds import trainer_of
from polyprep.models.learning.examples import SeedData
from polyprep.models.learning.kinds import Model, ModelSource, Trainer
from polyprep.models.learning.metrics import Matrix
from polyprep.runs.checksums import FILES, DamagedRunError
from polyprep.runs.models import CANDIDATES, CHOSEN, ModelFolder

_SCORES = "scores.safetensors"  # for the validation and test rows
Weighted = list[tuple[float, ModelFolder]]


def finished_part(
    whole: ModelFolder, name: str, trainer: Trainer, title: str
) -> ModelFolder | None:
    """The part `name`, if an earlier command trained it and it is undamaged."""
    if not (folder := ModelFolder(whole.path / CANDIDATES / name)).is_finished:
        return None
    try:
        folder.check()
    except DamagedRunError:
        text = f"{folder.path} is damaged, so {title}, {name} starts again."
        trainer.data.progress(Notice(text, warning=True))
        return None
    trainer.data.progress(Notice(f"{title.capitalize()}, {name} is already trained."))
    return folder


def fit_part(
    whole: ModelFolder, name: str, trainer: Trainer, title: str, seed: SeedData
) -> ModelFolder:
    """Train the part `name` of the model in `whole`, and keep it there."""
    folder = ModelFolder(whole.path / CANDIDATES / name)
    with closing(trainer):  # so that only one part's rows are held at a time
        fitted = trainer.fit(seed, folder, f"{title}, {name}")
    about = {
        "name": name,
        "model": trainer.settings.model,
        "views": [view.name for view in trainer.views],
        "valid": fitted.valid,
        "recipe": trainer.recipe | fitted.model.details.get(CHOSEN, {}),
    }
    scores = {"valid": fitted.valid_scores, "test": fitted.test_scores}
    kept = {part: values for part, values in scores.items() if values is not None}
    folder.finish(fitted.model, about, {_SCORES: kept})
    return ModelFolder(folder.path)


def scores_of(parts: Weighted, rows: str) -> Matrix:
    """The weighted sum of the parts' scores on the `valid` or `test` rows."""
    return np.asarray(sum(weight * folder.arrays(_SCORES)[rows] for weight, folder in parts))


def files_of(part: ModelFolder) -> dict[str, bytes]:
    """Those that the finished model needs of a part."""
    return {name: part.read(name) for name in part.outcome[FILES] if name != _SCORES}


def load_part(whole: ModelSource, about: Mapping[str, Any]) -> list[tuple[float, Model]]:
    """The models of the part that `about` describes, from its files in `whole.folder`."""
    recipe, views = about["recipe"], [view for view in whole.views if view.name in about["views"]]
    polynomials = {
        view.name: whole.polynomials[view.name].up_to(recipe["order"])
        for view in views
        if view.name in whole.polynomials
    }
    views = [replace(v, terms=recipe["order"] + 1) if v.name in polynomials else v for v in views]
    source = replace(whole, recipe=recipe, views=views, polynomials=polynomials)
    return trainer_of(about["model"]).load(source)
