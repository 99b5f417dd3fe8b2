"""`train --model spreading`, as in Zhou et al. (2004). The store has done the spreading."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from polyprep.core.arrays import Positions
from polyprep.core.errors import InputError
from polyprep.inputs.labels import LabelInfo
from polyprep.models.kinds import Model, ModelSource, Trainer, TrainingData, WeightedModels
from polyprep.models.learning.examples import SeedData
from polyprep.models.learning.inputs import SPAN_BYTES, ViewValues
from polyprep.models.learning.metrics import Scores, ideal_scores
from polyprep.runs.files import MODEL, pack_arrays
from polyprep.runs.models import Fitted
from polyprep.runs.records import TrainedView
from polyprep.settings.train import TrainSettings
from polyprep.store.folder import StoreFolder

_POWERS = 1, 1.5, 2, 3, 5, 8, 16
_LEAST_SHARE = 1e-4


def far_labels(store: StoreFolder, views: list[str]) -> list[str]:
    """The view among `views`, if any, that holds the labels from many hops away."""
    return [name for name in views if store.view(name).operator == "far"][:1]


class Spreading(Model):
    """Each class's share of the labels that arrive is raised to a `power`, which makes the scores
    as sure as they deserve to be. Other tasks take the mean of the labels that arrive."""

    is_differentiable = True

    def __init__(self, view: TrainedView, info: LabelInfo, power: float) -> None:
        self.views, self._info, self._power = [view], info, power
        self.working_row_bytes = 24 * view.channels

    def score(self, values: ViewValues) -> Scores:
        name = self.views[0].name
        return self.differentiable({name: torch.tensor(values[name])}).numpy()

    def differentiable(self, values: Mapping[str, Tensor]) -> Tensor:
        arrived = values[self.views[0].name][:, 0]
        if self._info.classes:
            return (self._power * (arrived.clamp(min=0) + _LEAST_SHARE).log()).softmax(1)
        # A target's second channel says how much arrived.
        return arrived[:, ::2].double() if self._info.task == "regression" else arrived.clamp(0, 1)


class SpreadingTrainer(Trainer):
    def __init__(self, data: TrainingData, settings: TrainSettings, views: list[str]) -> None:
        super().__init__(data, settings, far_labels(data.examples.store, views))
        self.recipe = {}
        if data.examples.store.contents.row_table is not None:
            raise InputError("--model spreading needs one label for each node, and not dated rows.")
        if not self.views:
            raise InputError(
                "--model spreading reads the view labels:far. Precompute with --signals labels, "
                "and do not leave that view out with --views."
            )

    def fit(self, seed: SeedData) -> Fitted:
        examples, (view,), (_, valid, test) = self.data.examples, self.views, seed.split
        info, arrived, power = examples.info, self._read(seed, valid), 1.0
        if info.classes:
            wanted = ideal_scores(examples.labels[valid], info)
            each = [Spreading(view, info, p) for p in _POWERS]
            power = _POWERS[np.argmin([np.square(m.score(arrived) - wanted).sum() for m in each])]
        model = Spreading(view, info, power)
        return Fitted(
            files={MODEL: pack_arrays({"power": np.array(power, float)})},
            valid_scores=model.score(arrived),
            test_scores=model.score(self._read(seed, test)) if len(test) else None,
            details={"importance": {view.name: 1.0}},
        )

    @classmethod
    def load(cls, source: ModelSource) -> WeightedModels:
        power = float(source.folder.arrays(MODEL)["power"])
        return [(1.0, Spreading(source.views[0], source.info, power))]

    def search_space(self) -> dict[str, Any]:
        raise InputError("Label spreading has no settings to tune. Tune --model mlp or trees.")

    def _read(self, seed: SeedData, part: Positions) -> ViewValues:
        ((name, source),) = seed.inputs(self.views).items()
        pieces = source.read_spans(self.data.examples.rows[part], SPAN_BYTES)
        return {name: np.concatenate([values for _, values in pieces])}


TRAINER = SpreadingTrainer
