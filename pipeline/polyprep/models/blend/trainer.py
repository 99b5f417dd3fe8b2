"""`train --model blend`."""

from contextlib import closing
from dataclasses import fields, replace
from typing import Any

import numpy as np
import torch

from polyprep.core.errors import InputError
from polyprep.core.events import Notice
from polyprep.models.blend.candidates import NO_GRAPH, Candidate, choose_candidates
from polyprep.models.blend.weights import errors, weigh
from polyprep.models.kinds import trainer_of
from polyprep.models.learning.examples import SeedData
from polyprep.models.learning.kinds import Fitted, Model, ModelSource, Trainer, TrainingData
from polyprep.models.learning.metrics import Matrix
from polyprep.models.learning.objective import Objective
from polyprep.runs.checksums import FILES, DamagedRunError
from polyprep.runs.models import CANDIDATES, ModelFolder, SavedModel
from polyprep.settings.train import TrainSettings

_SCORES = "scores.safetensors"  # a candidate's, for the validation and test rows
_WEIGHED_VALUES = 2**20  # of each candidate: a few weights need no more


class BlendTrainer(Trainer):
    recipes = tuple(recipe for kind in ("mlp", "trees") for recipe in trainer_of(kind).recipes)

    def __init__(self, data: TrainingData, settings: TrainSettings, views: list[str]) -> None:
        super().__init__(data, settings, views)
        self.views = data.examples.views(views, settings.order)
        given = {f.name: getattr(settings, f.name) for r in self.recipes for f in fields(r)}
        self.recipe = {name: value for name, value in given.items() if value is not None}
        self._trainers = [
            (each, trainer_of(each.model)(data, replace(settings, order=each.order), each.views))
            for each in choose_candidates(data.examples.store, views, settings.order, data.sizes[0])
        ]

    def fit(self, seed: SeedData, folder: ModelFolder | None, title: str) -> Fitted:
        assert folder is not None  # only `tune` has none
        folders = [self._fit_candidate(*pair, seed, folder, title) for pair in self._trainers]
        truth, info = self.data.examples.labels[seed.split.valid], self.data.examples.info
        some = slice(
            None, None, -(-len(truth) * len(info.classes or info.columns) // _WEIGHED_VALUES)
        )
        found = [errors(truth[some], each.arrays(_SCORES)["valid"][some], info) for each in folders]
        weighed = list(
            zip(weigh(found, self.data.scorer.metric == "mae").tolist(), folders, strict=True)
        )
        members = [(weight, each) for weight, each in weighed if weight]
        candidates = [_summary(*pair) for pair in weighed]
        if candidates[0]["name"] != NO_GRAPH:
            candidates.insert(0, self._base_rates(seed))
        details = {"candidates": candidates, "importance": _importance(members)}
        saved = SavedModel(files=_member_files(members), details=details)
        valid = _mixed(members, "valid")
        test = _mixed(members, "test") if len(seed.split.test) else None
        return Fitted(saved, self.data.scorer.score(truth, valid), valid, test)

    @classmethod
    def load(cls, source: ModelSource) -> list[tuple[float, Model]]:
        return [
            (each["weight"] * weight, model)
            for each in source.folder.outcome["candidates"]
            if each["weight"]
            for weight, model in trainer_of(each["model"]).load(_member_source(source, each))
        ]

    def search_space(self) -> dict[str, Any]:
        raise InputError(
            "A blend weighs its own candidates, and is not tuned. Tune --model mlp or --model "
            "trees; `train --model blend` takes the settings of both."
        )

    def _fit_candidate(
        self, candidate: Candidate, trainer: Trainer, seed: SeedData, blend: ModelFolder, title: str
    ) -> ModelFolder:
        path, title = blend.path / CANDIDATES / candidate.name, f"{title}, {candidate.name}"
        if (folder := ModelFolder(path)).is_finished:
            try:
                folder.check()
            except DamagedRunError:
                self.data.progress(Notice(f"{path} is damaged, so {title} starts again.", True))
            else:
                self.data.progress(Notice(f"{title.capitalize()} is already trained."))
                return folder
        with closing(trainer):  # so that only one candidate's rows are held at a time
            fitted = trainer.fit(seed, folder, title)
        scores = {"valid": fitted.valid_scores, "test": fitted.test_scores}
        about = {"name": candidate.name, "model": candidate.model, "views": candidate.views}
        folder.finish(
            fitted.model,
            about | {"valid": fitted.valid, "recipe": trainer.recipe},
            {_SCORES: {part: values for part, values in scores.items() if values is not None}},
        )
        return ModelFolder(path)

    def _base_rates(self, seed: SeedData) -> dict[str, Any]:
        """With no features, all that a model can do without the graph is to give one answer."""
        examples, split = self.data.examples, seed.split
        objective = Objective(examples.info, self.data.scorer.metric)
        objective.fit(torch.from_numpy(examples.labels[split.train]), "none")
        scores = objective.scores(torch.zeros(len(split.valid), objective.outputs)).numpy()
        valid = self.data.scorer.score(examples.labels[split.valid], scores)
        return {"name": NO_GRAPH, "model": "constant", "views": [], "valid": valid, "weight": 0.0}


Members = list[tuple[float, ModelFolder]]


def _summary(weight: float, folder: ModelFolder) -> dict[str, Any]:
    keys = "name", "model", "views", "valid", "recipe", "epochs", "best_epoch"
    return {key: folder.outcome[key] for key in keys} | {"weight": weight}


def _mixed(members: Members, part: str) -> Matrix:
    return np.asarray(sum(weight * folder.arrays(_SCORES)[part] for weight, folder in members))


def _importance(members: Members) -> dict[str, float]:
    shares: dict[str, float] = {}
    for weight, folder in members:
        for view, share in folder.outcome["importance"].items():
            shares[view] = shares.get(view, 0) + weight * share
    return shares


def _member_files(members: Members) -> dict[str, bytes]:
    return {
        f"{folder.outcome['name']}.{name}": folder.read(name)
        for _, folder in members
        for name in folder.outcome[FILES]
        if name != _SCORES
    }


def _member_source(blend: ModelSource, candidate: dict[str, Any]) -> ModelSource:
    recipe, names = candidate["recipe"], candidate["views"]
    views = [
        replace(view, terms=recipe["order"] + 1) if view.is_spectral else view
        for view in blend.views
        if view.name in names
    ]
    return replace(
        blend,
        folder=replace(blend.folder, prefix=f"{candidate['name']}."),
        recipe=recipe,
        views=views,
        polynomials={
            view.name: blend.polynomials[view.name].up_to(view.terms - 1)
            for view in views
            if view.is_spectral
        },
    )


TRAINER = BlendTrainer
