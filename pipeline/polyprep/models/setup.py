"""From settings to a request that is checked and ready to train on."""

from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.inputs.streams import Split
from polyprep.models.kinds import Trainer, TrainingData, trainer_of
from polyprep.models.learning.devices import choose_device
from polyprep.models.learning.examples import (
    Examples,
    SeedData,
    find_store,
    own_features,
    with_label_views,
)
from polyprep.models.learning.leaks import refuse_leaks
from polyprep.models.learning.memory import Headroom
from polyprep.models.learning.protocol import settle_protocol
from polyprep.models.self_training import self_training_problem
from polyprep.runs.files import Arrays
from polyprep.settings.base import flag_name
from polyprep.settings.names import ModelKind
from polyprep.settings.train import TrainSettings
from polyprep.store.folder import StoreFolder


class Setup:
    """Refuses whatever can be known to fail before any vector is read."""

    def __init__(self, settings: TrainSettings, progress: Progress) -> None:
        self.settings, self.progress = settings, progress
        device, self.store = choose_device(settings.device, progress), find_store(settings)
        self.views = _choose_views(self.store, settings)
        self.examples = examples = Examples.load(self.store, settings, progress)
        facts = examples.labels, examples.info, examples.roles
        self.scorer, self.seeds, sizes = settle_protocol(
            self.store.contents.name, settings, *facts, progress, examples.times
        )
        refuse_leaks(examples, self.views, (examples.split(settings, seed) for seed in self.seeds))
        if settings.self_training and (problem := self_training_problem(examples)):
            raise InputError(f"--self-training {problem}. Leave it out.")
        headroom = Headroom.measure(settings)
        self.data = TrainingData(examples, self.scorer, sizes, device, headroom, progress)
        self.trainer = self.trainer_with()
        self._warn_of_unused()

    def trainer_with(self, data: TrainingData | None = None, **changes: Any) -> Trainer:
        settings = replace(self.settings, **changes)
        return trainer_of(settings.model)(data or self.data, settings, self.views)

    def seed_data(self, seed: int, cache: Path) -> SeedData:
        """Label views that the store does not have for this seed are made in `cache`."""
        split, store = self.examples.split(self.settings, seed), self.store
        if (training := self._training_labels(split)) is None:
            return SeedData(seed, split, store)
        store = with_label_views(
            store, training, self.examples.info, cache, self.settings, self.progress
        )
        return SeedData(seed, split, store, training)

    def require_label_views(self) -> None:
        """Refuse if any seed needs label views that cannot be made."""
        from polyprep.engine.label_views import require_label_views

        for seed in self.seeds:
            if training := self._training_labels(self.examples.split(self.settings, seed)):
                require_label_views(
                    self.store, training["rows"], training["labels"], self.examples.info
                )

    def _training_labels(self, split: Split) -> Arrays | None:
        """What the label views are made of, if the model reads any."""
        if not any(view.uses_labels for view in self.trainer.views):
            return None
        return self.examples.training_labels(split)

    def _warn_of_unused(self) -> None:
        of_any = {name for kind in get_args(ModelKind) for name in trainer_of(kind).options}
        given = {name for name in of_any if getattr(self.settings, name) is not None}
        if unused := given - set(self.trainer.options):
            flags = ", ".join(sorted(map(flag_name, unused)))
            self.progress(Notice(f"--model {self.settings.model} has no use for {flags}.", True))


def _choose_views(store: StoreFolder, settings: TrainSettings) -> list[str]:
    """The spectral ones first. Order 0 means no graph: by default, own features alone."""
    names = store.match_views(settings.views)
    names.sort(key=lambda name: store.view(name).basis is None)
    if settings.order != 0 or settings.views is not None:
        return names
    if not (own := own_features(store, names)):
        raise InputError(
            f"--order 0 trains on the nodes' own features, and {store.path} has none. Leave it "
            "out, or choose the views with --views."
        )
    return own
