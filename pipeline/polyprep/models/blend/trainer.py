"""`train --model blend`."""

import math
from dataclasses import fields, replace
from typing import Any

import torch

from polyprep.core.errors import InputError
from polyprep.models.blend.candidates import NO_GRAPH, choose_candidates
from polyprep.models.blend.weights import errors, weigh
from polyprep.models.kinds import trainer_of
from polyprep.models.learning.examples import SeedData
from polyprep.models.learning.kinds import (
    FEW_LABELS,
    Fitted,
    Model,
    ModelSource,
    Trainer,
    TrainingData,
)
from polyprep.models.learning.objective import Objective
from polyprep.models.learning.parts import (
    Weighted,
    files_of,
    finished_part,
    fit_part,
    load_part,
    scores_of,
)
from polyprep.models.learning.self_training import fit_student, self_training_problem
from polyprep.runs.models import ModelFolder, SavedModel
from polyprep.settings.train import TrainSettings

_WEIGHED_VALUES = 2**20  # of each candidate: a few weights need no more
_ROUNDS = 3  # of self-training, where labels are few


class BlendTrainer(Trainer):
    recipes = (*trainer_of("mlp").recipes, *trainer_of("trees").recipes)
    heeds_self_training = True

    def __init__(self, data: TrainingData, settings: TrainSettings, views: list[str]) -> None:
        super().__init__(data, settings, views)
        examples, rows = data.examples, data.sizes[0]
        self.views = examples.views(views, settings.order)
        given = {f.name: getattr(settings, f.name) for r in self.recipes for f in fields(r)}
        self.recipe = {name: value for name, value in given.items() if value is not None}
        self._trainers = {
            name: trainer_of(model)(data, replace(settings, model=model, order=order), read)
            for name, model, read, order in choose_candidates(
                examples.store, views, settings.order, rows
            )
        }
        is_few = rows < min(FEW_LABELS, examples.store.rows / 4)
        usual = _ROUNDS if is_few and not self_training_problem(examples) else 0
        self._rounds = usual if settings.self_training is None else settings.self_training

    def fit(self, seed: SeedData, folder: ModelFolder | None, title: str) -> Fitted:
        assert folder is not None  # only `tune` has none
        parts = {
            name: finished_part(folder, name, each, title)
            or fit_part(folder, name, each, title, seed)
            for name, each in self._trainers.items()
        }
        networks = [name for name in parts if name.startswith("mlp-")] or list(parts)
        like = self._trainers[max(networks, key=lambda name: parts[name].outcome["valid"])]
        for name in (f"self-trained-{number + 1}" for number in range(self._rounds)):
            teacher = [pair for pair in self._weigh(list(parts.values()), seed) if pair[0]]
            parts[name] = fit_student(folder, name, like, title, seed, teacher)
        weighed = dict(zip(parts, self._weigh(list(parts.values()), seed), strict=True))
        candidates = [_summary(name, *pair) for name, pair in weighed.items()]
        if NO_GRAPH not in parts:
            candidates.insert(0, self._base_rates(seed))
        files = {
            f"{name}.{file}": data
            for name, (weight, part) in weighed.items()
            if weight
            for file, data in files_of(part).items()
        }
        members = [(weight, part) for weight, part in weighed.values() if weight]
        details = {"candidates": candidates, "importance": _importance(members)}
        valid = scores_of(members, "valid")
        test = scores_of(members, "test") if len(seed.split.test) else None
        score = self.data.scorer.score(self.data.examples.labels[seed.split.valid], valid)
        return Fitted(SavedModel(files=files, details=details), score, valid, test)

    @classmethod
    def load(cls, source: ModelSource) -> list[tuple[float, Model]]:
        models = []
        for each in source.folder.outcome["candidates"]:
            if each["weight"]:
                folder = replace(source.folder, prefix=f"{each['name']}.")
                found = load_part(replace(source, folder=folder), each)
                models += [(each["weight"] * weight, model) for weight, model in found]
        return models

    def search_space(self) -> dict[str, Any]:
        raise InputError(
            "A blend weighs its own candidates, and is not tuned. Tune --model mlp or --model "
            "trees; `train --model blend` takes the settings of both."
        )

    def _weigh(self, parts: list[ModelFolder], seed: SeedData) -> Weighted:
        truth, info = self.data.examples.labels[seed.split.valid], self.data.examples.info
        step = math.ceil(len(truth) * len(info.classes or info.columns) / _WEIGHED_VALUES)
        found = [errors(truth[::step], scores_of([(1, p)], "valid")[::step], info) for p in parts]
        weights = weigh(found, absolute=self.data.scorer.metric == "mae")
        return list(zip(weights.tolist(), parts, strict=True))

    def _base_rates(self, seed: SeedData) -> dict[str, Any]:
        """With no features, all that a model can do without the graph is to give one answer."""
        examples, split = self.data.examples, seed.split
        objective = Objective(examples.info, self.data.scorer.metric)
        objective.fit(torch.from_numpy(examples.labels[split.train]), "none")
        scores = objective.scores(torch.zeros(len(split.valid), objective.outputs)).numpy()
        valid = self.data.scorer.score(examples.labels[split.valid], scores)
        return {"name": NO_GRAPH, "model": "constant", "views": [], "valid": valid, "weight": 0.0}


def _summary(name: str, weight: float, part: ModelFolder) -> dict[str, Any]:
    keys = "model", "views", "valid", "recipe", "epochs", "best_epoch"
    return {"name": name} | {key: part.outcome[key] for key in keys} | {"weight": weight}


def _importance(members: Weighted) -> dict[str, float]:
    shares: dict[str, float] = {}
    for weight, part in members:
        for view, share in part.outcome["importance"].items():
            shares[view] = shares.get(view, 0) + weight * share
    return shares


TRAINER = BlendTrainer
