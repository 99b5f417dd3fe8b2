"""From settings to a request that is checked and ready to train on."""

from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.inputs.named.catalog import canonical_name
from polyprep.models.kinds import Trainer, TrainingData, trainer_of
from polyprep.models.learning.devices import choose_device
from polyprep.models.learning.examples import Examples, SeedData, own_features, store_with_labels
from polyprep.models.learning.leaks import refuse_leaks
from polyprep.models.learning.memory import Headroom
from polyprep.models.learning.protocol import settle_protocol
from polyprep.models.self_training import self_training_problem
from polyprep.settings.base import flag_name
from polyprep.settings.names import ModelKind
from polyprep.settings.train import TrainSettings
from polyprep.store.folder import StoreFolder

_STORES = Path("stores")


class Setup:
    """What `train` and `tune` work from.

    Making one refuses whatever can be known to fail before any vector is read.
    """

    def __init__(self, settings: TrainSettings, progress: Progress) -> None:
        self.settings, self.progress = settings, progress
        device, self.store = choose_device(settings.device, progress), _find_store(settings)
        self.views = _choose_views(self.store, settings)
        self.examples = examples = Examples.load(self.store, settings, progress)
        labelled = examples.labels, examples.info, examples.roles, examples.times
        name = self.store.contents.name
        self.scorer, self.seeds, sizes = settle_protocol(name, settings, progress, *labelled)
        refuse_leaks(examples, self.views, (examples.split(settings, seed) for seed in self.seeds))
        if settings.self_training and (problem := self_training_problem(examples)):
            raise InputError(f"--self-training {problem}. Leave it out.")
        headroom = Headroom.measure(settings)
        self.data = TrainingData(examples, self.scorer, sizes, device, headroom, progress)
        self.trainer = self.trainer_with()
        self._reads_labels = any(view.uses_labels for view in self.trainer.views)
        self._warn_of_unused()

    def trainer_with(self, data: TrainingData | None = None, **changes: Any) -> Trainer:
        """Another trainer, with these changes to the settings."""
        settings = replace(self.settings, **changes)
        return trainer_of(settings.model)(data or self.data, settings, self.views)

    def seed_data(self, seed: int, cache: Path) -> SeedData:
        """Label views that the store does not have for this seed are made in `cache`."""
        split = self.examples.split(self.settings, seed)
        if not self._reads_labels:
            return SeedData(seed, split, self.store)
        training = self.examples.training_labels(split)
        store = store_with_labels(self.store, training, cache, self.settings, self.progress)
        return SeedData(seed, split, store, training)

    def require_label_views(self) -> None:
        """Refuse if any seed needs label views that cannot be made."""
        from polyprep.engine.label_views import require_label_views

        for seed in self.seeds if self._reads_labels else ():
            split = self.examples.split(self.settings, seed)
            require_label_views(self.store, *self.examples.training_labels(split))

    def _warn_of_unused(self) -> None:
        of_any = {name for kind in get_args(ModelKind) for name in trainer_of(kind).options}
        given = {name for name in of_any if getattr(self.settings, name) is not None}
        if unused := given - set(self.trainer.options):
            flags = ", ".join(sorted(map(flag_name, unused)))
            self.progress(Notice(f"--model {self.settings.model} has no use for {flags}.", True))


def _find_store(settings: TrainSettings) -> StoreFolder:
    """--store, or the store in stores/ for --dataset, or the only one there."""
    name = None if settings.dataset is None else _store_name(settings.dataset)
    if settings.store is not None:
        store = StoreFolder.open(settings.store)
        if name is not None and (store.contents.dataset is None or store.contents.name != name):
            raise InputError(
                f"--store {settings.store} does not hold --dataset {settings.dataset}. Give one of "
                "them, counting any in the config."
            )
        return store
    found = sorted(_STORES.glob("*.zarr"))
    if name is not None:
        found = [path for path in found if path.stem == name]
    if len(found) > 1:
        choices = ", ".join(map(str, found))
        raise InputError(f"There are {len(found)} stores. Choose one with --store: {choices}.")
    if not found:
        dataset = f" --dataset {settings.dataset}" if settings.dataset else ""
        raise InputError(
            f"There is no such store in {_STORES.resolve()}. Run `polyprep precompute{dataset}` "
            "first, or give --store."
        )
    return StoreFolder.open(found[0])


def _store_name(dataset: str) -> str:
    return "generated" if dataset.partition(":")[0] == "generated" else canonical_name(dataset)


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
