"""A run's models, set up to score the rows of one store."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polyprep.apply.prediction.conversion import Conversion
from polyprep.apply.prediction.seeds import chosen_seeds
from polyprep.core.errors import InputError
from polyprep.core.events import Progress
from polyprep.inputs.transforms import Floats
from polyprep.models.kinds import trainer_of
from polyprep.models.learning.examples import with_label_views
from polyprep.models.learning.inputs import Input, Values
from polyprep.models.learning.kinds import Model, ModelSource
from polyprep.models.learning.metrics import Matrix
from polyprep.models.learning.splits import Positions
from polyprep.runs.compatibility import is_training_store
from polyprep.runs.models import TAUGHT
from polyprep.runs.reader import LABEL_VIEWS, RunFolder
from polyprep.settings.apply import PredictorSettings
from polyprep.store.reader import Store
from polyprep.views.signals.labels import TrainingLabels


@dataclass(frozen=True)
class Member:
    """One model of one seed, taking the predictor's inputs."""

    model: Model
    keys: dict[str, str]  # for each view that the model reads, its key in `Predictor.inputs`
    conversions: Mapping[str, Conversion]  # for the spectral views that differ from training's

    def differentiable(self, values: Mapping[str, Tensor]) -> Tensor:
        """The scores, with a gradient for each of these float32 tensors."""
        tensors = {name: self._converted(name, values[key]) for name, key in self.keys.items()}
        return self.model.differentiable(tensors)

    def contributions(self, values: Values) -> tuple[dict[str, Floats], Floats]:
        """By key, what each term and channel adds to the margins, and the margins' bias."""
        parts, bias = self.model.contributions(self.by_view(values))
        return {self.keys[name]: part for name, part in parts.items()}, bias

    def by_view(self, values: Values) -> Values:
        """The model's own inputs."""
        found = {name: values[key] for name, key in self.keys.items()}
        for name in found.keys() & self.conversions.keys():
            found[name] = self._converted(name, torch.tensor(found[name])).numpy()
        return found

    def _converted(self, name: str, vectors: Tensor) -> Tensor:
        return self.conversions[name](vectors) if name in self.conversions else vectors


class Predictor:
    """The store need not be the one trained on. Once made, it may be used from many threads.

    `inputs` says what to read. A key is a view's name, or `name#seed` for a label view that
    differs between seeds: on the training store, each seed has those of its own training rows.
    """

    def __init__(
        self,
        run: RunFolder,
        store: Store,
        device: torch.device,
        settings: PredictorSettings,
        progress: Progress,
    ) -> None:
        run.check_store(store)
        record, self.seeds = run.record, chosen_seeds(run, settings.seed)
        self.same_store = is_training_store(record, store)
        self.inputs: dict[str, Input] = {}
        self._training_labels: dict[str, TrainingLabels] = {}
        trained = {v.name: found for v in record.views if (found := run.polynomials(v.name))}
        self.conversions = conversions = {
            view.name: Conversion(store.spectral_view(view.name).polynomials, trained[view.name])
            for view in record.views
            if view.name in trained and store.view(view.name).fingerprint != view.fingerprint
        }
        self._members: dict[int, list[tuple[float, Member]]] = {}
        for seed in self.seeds:
            folder, seen, training = run.seed(seed), store, None
            source = ModelSource(
                folder, record.settings, record.views, trained, record.labels, device
            )
            models = trainer_of(record.model).load(source)
            if self.same_store and any(v.uses_labels for _, m in models for v in m.views):
                taught, cache = folder.arrays(TAUGHT), run.path / LABEL_VIEWS
                seen = with_label_views(store, taught, record.labels, cache, settings, progress)
                training = TrainingLabels(taught["rows"], taught["labels"], record.labels)
            self._members[seed] = [
                (weight, Member(model, self._add_inputs(run, model, seen, seed), conversions))
                for weight, model in models
            ]
            for key, each in self.inputs.items():
                if training is not None and each.view.uses_labels:
                    self._training_labels.setdefault(key, training)

    @property
    def stored_row_bytes(self) -> int:
        return sum(source.row_bytes for source in self.inputs.values())

    @property
    def working_row_bytes(self) -> int:
        """About how much memory `score` takes for each row, beside its inputs."""
        models = (member.model for members in self._members.values() for _, member in members)
        converted = 12 * sum(each.matrix[0].size for each in self.conversions.values())
        return int(max(model.working_row_bytes for model in models) + converted)

    def read(self, rows: Positions) -> Values:
        """The inputs of ascending store rows."""
        return {key: source.read(rows) for key, source in self.inputs.items()}

    def members(self, seed: int) -> list[tuple[float, Member]]:
        """A seed's score is the sum of its members' scores, each times its weight."""
        return self._members[seed]

    def score(self, values: Values, seed: int) -> Matrix:
        members = self._members[seed]
        return np.asarray(sum(weight * m.model.score(m.by_view(values)) for weight, m in members))

    def training_labels(self, key: str) -> TrainingLabels | None:
        """Those that the input `key` was made of. None stands for the store's own, or for none."""
        return self._training_labels.get(key)

    def hidden(self, values: Values, seed: int) -> NDArray[np.float32]:
        """The last hidden layer of a seed's MLP, or of the one with most weight in its blend."""
        networks = [pair for pair in self._members[seed] if pair[1].model.has_hidden_layer]
        if not networks:
            raise InputError("This model has no hidden layer. Train --model mlp.")
        member = max(networks, key=lambda pair: pair[0])[1]
        return np.asarray(member.model.hidden(member.by_view(values)))

    def _add_inputs(self, run: RunFolder, model: Model, store: Store, seed: int) -> dict[str, str]:
        keys, terms = {}, {view.name: view.terms for view in run.record.views}
        for name in (view.name for view in model.views):
            view, known = store.view(name), self.inputs.get(name)
            is_new = known is not None and known.view.fingerprint != view.fingerprint
            keys[name] = f"{name}#{seed}" if is_new else name
            self.inputs.setdefault(keys[name], Input(view, terms[name]))
        return keys
