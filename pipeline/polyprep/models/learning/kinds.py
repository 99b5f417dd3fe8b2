"""What a kind of model has to provide: a `Trainer` that fits it, and a `Model` that scores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polyprep.core.events import Advance, Progress
from polyprep.inputs.labels import LabelInfo
from polyprep.inputs.transforms import Floats
from polyprep.models.learning.examples import Examples, SeedData
from polyprep.models.learning.inputs import Values
from polyprep.models.learning.memory import Headroom
from polyprep.models.learning.metrics import Matrix, Scorer
from polyprep.models.learning.stopping import EarlyStopping
from polyprep.runs.models import ModelFolder, SavedModel
from polyprep.runs.records import TrainedView
from polyprep.settings.train import TrainSettings
from polyprep.store.polynomials import Polynomials

FEW_LABELS = 1000  # training rows, below which a model soon learns them by heart


@dataclass(frozen=True)
class TrainingData:
    """What all the models of one command share."""

    examples: Examples
    scorer: Scorer
    sizes: list[int]  # the first seed's training, validation and test rows
    device: torch.device
    headroom: Headroom
    progress: Progress

    def report(
        self, title: str, stopping: EarlyStopping, leader: EarlyStopping | None = None
    ) -> None:
        """Say how far a model has come. In a contest, the `leader` has the best score."""
        done, detail = len(stopping.history), ""
        if done:
            loss, best = stopping.history[-1].train_loss, (leader or stopping).best.valid
            detail = f"loss {loss:.3g}, best {self.scorer.metric} {best:.4g}"
        total = done if stopping.finished else stopping.epochs
        self.progress(Advance(title, done, total, "epochs", detail))


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of a model with nothing left open. Each field is a setting of `train`."""

    @classmethod
    def of(cls, *layers: Mapping[str, Any]) -> Self:
        """From its fields among `layers`, of which later ones win. None means not given."""
        given = {name: v for layer in layers for name, v in layer.items() if v is not None}
        return cls(**{f.name: given[f.name] for f in fields(cls) if f.name in given})

    def as_dict(self) -> dict[str, Any]:
        """Without the settings that do not apply, which are None."""
        return {name: value for name, value in vars(self).items() if value is not None}


def look_up(table: Mapping[int, Any], amount: float) -> Any:
    """From a table of defaults, whose keys are the least amounts that they are for."""
    return table[max(least for least in table if least <= amount)]


class Fitted(NamedTuple):
    model: SavedModel
    valid: float
    valid_scores: Matrix
    test_scores: Matrix | None  # None if the split has no test rows


@dataclass(frozen=True)
class ModelSource:
    """All that a saved model is loaded from."""

    folder: ModelFolder
    recipe: Mapping[str, Any]
    views: list[TrainedView]
    polynomials: Mapping[str, Polynomials]  # of the training store's spectral views
    info: LabelInfo
    device: torch.device


class Model(ABC):
    """A trained model. It takes spectral views as the training store's vectors, and may be called
    from many threads at once.

    `explain` needs one of two things of it: `differentiable`, or else `contributions`.
    """

    views: list[TrainedView]
    is_differentiable: ClassVar[bool] = False
    has_hidden_layer: ClassVar[bool] = False

    @abstractmethod
    def score(self, values: Values) -> Matrix:
        """Probabilities, or for regression the values in the labels' own units.

        `values` may hold more views, and more terms, than the model reads.
        """

    @property
    @abstractmethod
    def working_row_bytes(self) -> int:
        """About how much memory scoring takes for each row."""

    def differentiable(self, values: Mapping[str, Tensor]) -> Tensor:
        """If `is_differentiable`: `score` from float32 tensors, with a gradient for each."""
        raise NotImplementedError

    def contributions(self, values: Values) -> tuple[dict[str, Floats], Floats]:
        """Otherwise: each view's (rows, margins, terms, channels), and a (rows, margins) bias.

        They add up to the logits, the log-odds of the second of two classes, or the targets.
        """
        raise NotImplementedError

    def hidden(self, values: Values) -> NDArray[np.float32]:
        """If `has_hidden_layer`: what the last linear layer reads."""
        raise NotImplementedError


class Trainer(ABC):
    """Fits one kind of model on some views. It refuses what it cannot do as it is made, before any
    row is read."""

    recipes: ClassVar[tuple[type[Recipe], ...]]  # whose fields are the settings that it heeds
    heeds_self_training: ClassVar[bool] = False  # otherwise `train` adds the rounds around `fit`
    recipe: dict[str, Any]  # as the run records it
    views: list[TrainedView]

    def __init__(self, data: TrainingData, settings: TrainSettings, views: list[str]) -> None:
        self.data, self.settings = data, settings

    @abstractmethod
    def fit(self, seed: SeedData, folder: ModelFolder | None, title: str) -> Fitted:
        """Train one model. Work in progress may be kept in `folder`, and taken up from there.

        `title` names the work in progress events.
        """

    @classmethod
    @abstractmethod
    def load(cls, source: ModelSource) -> list[tuple[float, Model]]:
        """What `fit` saved, as models and the weights of their scores."""

    @abstractmethod
    def search_space(self) -> dict[str, Any]:
        """The settings that `tune` searches, as Optuna's distributions."""

    def close(self) -> None:  # noqa: B027
        """Free what is kept from one `fit` to the next. A later `fit` gathers it again."""
