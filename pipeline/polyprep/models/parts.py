"""Models that are trained on the way to a seed's own: a blend's candidates, and the rounds of
self-training. Each is kept once it is finished, so that a stop costs only the one in hand."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from polyprep.core.events import Notice, Progress
from polyprep.models.kinds import Model, ModelSource, Trainer, trainer_of
from polyprep.models.learning.examples import SeedData
from polyprep.models.learning.metrics import Scores
from polyprep.runs.files import DamagedRunError
from polyprep.runs.models import ModelFolder
from polyprep.runs.records import Outcome

_SCORES = "scores.safetensors"  # for the validation and test rows
WeightedParts = list[tuple[float, ModelFolder]]


def finished_part(part: SeedData, progress: Progress) -> ModelFolder | None:
    """Its folder, if an earlier command trained it and it is undamaged."""
    if part.folder is None or not part.folder.is_finished:
        return None
    try:
        part.folder.check()
    except DamagedRunError:
        text = f"{part.folder.path} is damaged, so {part.title} starts again."
        progress(Notice(text, warning=True))
        return None
    progress(Notice(f"{part.title.capitalize()} is already trained."))
    return part.folder


def fit_part(part: SeedData, trainer: Trainer) -> ModelFolder:
    """Train it, and keep it in its folder."""
    assert part.folder is not None  # only `tune` has none, and its models have no parts
    with closing(trainer):  # so that only one part's rows are held at a time
        fitted = trainer.fit(part)
    outcome = Outcome(
        name=part.folder.path.name,
        model=trainer.settings.model,
        views=[view.name for view in trainer.views],
        valid=trainer.data.valid_score(part, fitted.valid_scores),
        recipe=trainer.recipe | fitted.details.get("chosen", {}),
    )
    scores = {"valid": fitted.valid_scores, "test": fitted.test_scores}
    kept = {rows: values for rows, values in scores.items() if values is not None}
    part.folder.finish(fitted, outcome, {_SCORES: kept})
    return ModelFolder(part.folder.path)  # the other may remember a damaged part's outcome


def scores_of(parts: WeightedParts, rows: str) -> Scores:
    """The weighted sum of the parts' scores on the `valid` or `test` rows."""
    return np.asarray(sum(weight * folder.arrays(_SCORES)[rows] for weight, folder in parts))


def files_of(part: ModelFolder) -> dict[str, bytes]:
    """Those that the finished model needs of a part."""
    return {name: part.read(name) for name in part.outcome["files"] if name != _SCORES}


def load_part(whole: ModelSource, part: Outcome) -> Model:
    """The model that `part` describes, from the files in `whole.folder` and some of its views."""
    recipe = part["recipe"]
    views = [view.up_to(recipe.get("order")) for view in whole.views if view.name in part["views"]]
    ((_, model),) = trainer_of(part["model"]).load(replace(whole, recipe=recipe, views=views))
    return model
