"""`train --model blend`."""

import math
from dataclasses import replace
from typing import Any

import torch

from polyprep.core.errors import InputError
from polyprep.models.blend.candidates import NO_GRAPH, choose_candidates
from polyprep.models.blend.weights import errors, weigh
from polyprep.models.kinds import ModelSource, Trainer, TrainingData, WeightedModels, trainer_of
from polyprep.models.learning.examples import SeedData
from polyprep.models.learning.objective import Objective
from polyprep.models.learning.recipe import FEW_LABELS
from polyprep.models.parts import (
    WeightedParts,
    files_of,
    finished_part,
    fit_part,
    load_part,
    scores_of,
)
from polyprep.models.self_training import fit_student, self_training_problem
from polyprep.runs.models import Fitted, ModelFolder
from polyprep.runs.records import Outcome
from polyprep.settings.train import TrainSettings

_WEIGHED_VALUES = 2**20  # of each candidate: a few weights need no more
_ROUNDS = 3  # of self-training, where labels are few


class BlendTrainer(Trainer):
    options = (*trainer_of("mlp").options, *trainer_of("trees").options)
    does_self_training = True

    def __init__(self, data: TrainingData, settings: TrainSettings, views: list[str]) -> None:
        super().__init__(data, settings, views)
        examples, rows = data.examples, data.sizes[0]
        given = {name: getattr(settings, name) for name in self.options}
        self.recipe = {name: value for name, value in given.items() if value is not None}
        candidates = choose_candidates(examples.store, views, settings.order, rows)
        self._trainers = {
            name: trainer_of(model)(data, replace(settings, model=model, order=order), read)
            for name, (model, read, order) in candidates.items()
        }
        is_few = rows < min(FEW_LABELS, examples.store.rows / 4)
        usual = _ROUNDS if is_few and not self_training_problem(examples) else 0
        self._rounds = usual if settings.self_training is None else settings.self_training

    def fit(self, seed: SeedData) -> Fitted:
        weighed = self._weigh(self._fit_candidates(seed), seed)
        candidates = [_summary(weight, part.outcome) for weight, part in weighed]
        if NO_GRAPH not in self._trainers:
            candidates.insert(0, self._base_rates(seed))
        members = [(weight, part) for weight, part in weighed if weight]
        return Fitted(
            files={
                f"{part.outcome['name']}.{name}": data
                for _, part in members
                for name, data in files_of(part).items()
            },
            valid_scores=scores_of(members, "valid"),
            test_scores=scores_of(members, "test") if len(seed.split.test) else None,
            details={"candidates": candidates, "importance": _importance(members)},
        )

    @classmethod
    def load(cls, source: ModelSource) -> WeightedModels:
        models = []
        for each in source.folder.outcome["candidates"]:
            if each["weight"]:
                folder = replace(source.folder, prefix=f"{each['name']}.")
                models.append((each["weight"], load_part(replace(source, folder=folder), each)))
        return models

    def search_space(self) -> dict[str, Any]:
        raise InputError(
            "A blend weighs its own candidates, and is not tuned. Tune --model mlp or --model "
            "trees; `train --model blend` takes the settings of both."
        )

    def _fit_candidates(self, seed: SeedData) -> list[ModelFolder]:
        """The last ones repeat the best MLP, each taught by the blend of those before it."""
        parts = {}
        for name, trainer in self._trainers.items():
            part = seed.part(name)
            parts[name] = finished_part(part, self.data.progress) or fit_part(part, trainer)
        networks = [name for name in parts if name.startswith("mlp-")] or list(parts)
        like = self._trainers[max(networks, key=lambda name: parts[name].outcome["valid"])]
        folders = list(parts.values())
        for number in range(1, self._rounds + 1):
            teacher = [(weight, folder) for weight, folder in self._weigh(folders, seed) if weight]
            folders.append(fit_student(seed.part(f"self-trained-{number}"), like, teacher))
        return folders

    def _weigh(self, parts: list[ModelFolder], seed: SeedData) -> WeightedParts:
        truth, info = self.data.examples.labels[seed.split.valid], self.data.examples.info
        step = math.ceil(len(truth) * len(info.classes or info.columns) / _WEIGHED_VALUES)
        found = [errors(truth[::step], scores_of([(1, p)], "valid")[::step], info) for p in parts]
        weights = weigh(found, absolute=self.data.scorer.metric == "mae")
        return list(zip(weights.tolist(), parts, strict=True))

    def _base_rates(self, seed: SeedData) -> Outcome:
        """With no features, all that a model can do without the graph is to give one answer."""
        examples, split = self.data.examples, seed.split
        objective = Objective(examples.info, self.data.scorer.metric)
        objective.fit(examples.labels[split.train], "none")
        scores = objective.scores(torch.zeros(len(split.valid), objective.outputs)).numpy()
        valid = self.data.valid_score(seed, scores)
        return {"name": NO_GRAPH, "model": "constant", "views": [], "valid": valid, "weight": 0.0}


def _summary(weight: float, part: Outcome) -> Outcome:
    return Outcome(
        name=part["name"],
        model=part["model"],
        views=part["views"],
        valid=part["valid"],
        recipe=part["recipe"],
        epochs=part["epochs"],
        best_epoch=part["best_epoch"],
        weight=weight,
    )


def _importance(members: WeightedParts) -> dict[str, float]:
    shares: dict[str, float] = {}
    for weight, part in members:
        for view, share in part.outcome["importance"].items():
            shares[view] = shares.get(view, 0) + weight * share
    return shares


TRAINER = BlendTrainer
