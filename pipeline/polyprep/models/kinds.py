"""What a kind of model provides: a `Trainer` that fits it, and a `Model` that scores.

To add one, write a folder here whose trainer.py sets `TRAINER` to a subclass of `Trainer`, and add
the folder's name to `settings.names.ModelKind`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError
from polyprep.core.events import Progress
from polyprep.inputs.labels import LabelInfo
from polyprep.models.learning.examples import Examples, SeedData
from polyprep.models.learning.inputs import ViewValues
from polyprep.models.learning.memory import Headroom
from polyprep.models.learning.metrics import Scorer, Scores
from polyprep.models.learning.objective import Objective
from polyprep.runs.models import Fitted, ModelFolder
from polyprep.runs.reader import RunFolder
from polyprep.runs.records import TrainedView
from polyprep.settings.names import ModelKind
from polyprep.settings.train import TrainSettings


@dataclass(frozen=True)
class TrainingData:
    """What all the models of one command share."""

    examples: Examples
    scorer: Scorer
    sizes: list[int]  # the first seed's training, validation and test rows
    device: torch.device
    headroom: Headroom
    progress: Progress

    def valid_score(self, seed: SeedData, scores: Scores) -> float:
        """The metric, from a model's scores on the seed's validation rows."""
        return self.scorer.score(self.examples.labels[seed.split.valid], scores)


@dataclass(frozen=True)
class ModelSource:
    """All that a saved model is loaded from."""

    folder: ModelFolder
    recipe: Mapping[str, Any]
    views: list[TrainedView]
    info: LabelInfo
    device: torch.device


class Model(ABC):
    """A trained model. It takes spectral views as the training store's vectors, and may be called
    from many threads at once.

    `explain` needs one of two things of it: `differentiable`, or else `contributions`.
    """

    views: list[TrainedView]
    working_row_bytes: int  # about how much memory scoring takes for each row
    is_differentiable: ClassVar[bool] = False
    has_hidden_layer: ClassVar[bool] = False

    @abstractmethod
    def score(self, values: ViewValues) -> Scores:
        """`values` may hold more views, and more terms, than the model reads."""

    def differentiable(self, values: Mapping[str, Tensor]) -> Tensor:
        """If `is_differentiable`: `score` from float32 tensors, with a gradient for each."""
        raise NotImplementedError

    def contributions(self, values: ViewValues) -> tuple[dict[str, Floats], Floats]:
        """Otherwise: each view's (rows, margins, terms, channels), and a (rows, margins) bias.

        They add up to the logits, the log-odds of the second of two classes, or the targets.
        """
        raise NotImplementedError

    def hidden(self, values: ViewValues) -> NDArray[np.float32]:
        """If `has_hidden_layer`: what the last linear layer reads."""
        raise NotImplementedError


WeightedModels = list[tuple[float, Model]]  # whose scores are added up, each times its weight


class Trainer(ABC):
    """Fits one kind of model on some views.

    Making one refuses whatever it could not do, before any row is read.
    """

    options: ClassVar[tuple[str, ...]] = ()  # the settings of `train` that make its recipe
    does_self_training: ClassVar[bool] = False  # otherwise `train` adds the rounds around `fit`
    recipe: dict[str, Any]  # as the run records it

    def __init__(self, data: TrainingData, settings: TrainSettings, views: list[str]) -> None:
        self.data, self.settings = data, settings
        self.views = data.examples.views(views, settings.order)

    @abstractmethod
    def fit(self, seed: SeedData) -> Fitted:
        """Train one model."""

    @classmethod
    @abstractmethod
    def load(cls, source: ModelSource) -> WeightedModels:
        """What `fit` saved."""

    @abstractmethod
    def search_space(self) -> dict[str, Any]:
        """The settings that `tune` searches, as Optuna's distributions."""

    def close(self) -> None:  # noqa: B027
        """Free what is kept from one `fit` to the next. A later `fit` gathers it again."""

    def objective(self, seed: SeedData) -> Objective:
        """The loss, fitted to the seed's training labels."""
        examples = self.data.examples
        objective = Objective(examples.info, self.data.scorer.metric)
        return objective.fit(examples.labels[seed.split.train], self.settings.class_weight)


def trainer_of(kind: str) -> type[Trainer]:
    """The class that fits and loads models of this kind."""
    if kind not in get_args(ModelKind):
        raise InputError(f"The run holds a {kind} model, which this polyprep lacks. Upgrade it.")
    trainer: type[Trainer] = import_module(f"polyprep.models.{kind}.trainer").TRAINER
    return trainer


def load_models(run: RunFolder, seed: int, device: torch.device) -> WeightedModels:
    """One seed of a run, ready to score."""
    record = run.record
    source = ModelSource(run.seed(seed), record.settings, record.views, record.labels, device)
    return trainer_of(record.model).load(source)
