"""The labelled rows of a store: what a run learns from."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Positions
from polyprep.core.errors import InputError
from polyprep.core.events import Progress
from polyprep.core.files import fingerprint
from polyprep.inputs.labels import LabelInfo, is_labeled
from polyprep.inputs.streams import Split
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.unused_settings import refuse_unused
from polyprep.models.learning.inputs import Input
from polyprep.models.learning.metrics import Labels
from polyprep.models.learning.splits import choose_split
from polyprep.models.learning.tasks import as_task
from polyprep.runs.files import PARTS, input_fingerprint
from polyprep.runs.models import ModelFolder
from polyprep.runs.records import TrainedView
from polyprep.settings.resources import LocalResources
from polyprep.settings.train import TrainSettings
from polyprep.store.folder import StoreFolder
from polyprep.store.user_tables import read_labels, read_splits
from polyprep.views.signals.labels import TrainingLabels, label_channels

_LABEL_VALUES = 2**22


@dataclass(frozen=True)
class SeedData:
    """One seed's split, and a store whose label views hold that split's training labels alone."""

    seed: int
    split: Split
    store: StoreFolder
    training_labels: TrainingLabels | None = None  # if the model reads label views
    title: str = ""  # names the model in progress events
    folder: ModelFolder | None = None  # where work in progress is kept, if anywhere

    def part(self, name: str) -> "SeedData":
        """For a model that is trained on the way to this one, such as a blend's candidate."""
        folder = self.folder and ModelFolder(self.folder.path / PARTS / name)
        return replace(self, title=f"{self.title}, {name}", folder=folder)

    def inputs(self, views: list[TrainedView]) -> dict[str, Input]:
        return {view.name: Input(self.store.view(view.name), view.terms) for view in views}


@dataclass(frozen=True)
class Examples:
    """The labelled `rows` of a store. Splits and batches number them by their place there."""

    store: StoreFolder
    rows: Positions
    labels: Labels
    info: LabelInfo
    roles: NDArray[np.int8] | None
    times: NDArray[np.float64] | None  # where rows are dated, or split by time

    @classmethod
    def load(cls, store: StoreFolder, settings: TrainSettings, progress: Progress) -> "Examples":
        files = {part: getattr(settings, part) for part in ("labels", "splits")}
        given = {
            part: Argument.of(file, part, settings)
            for part, file in files.items()
            if file is not None
        }
        refuse_unused(settings, given, store.contents.request)
        if settings.labels is None:
            rows, labels, info = stored_labels(store)
        else:
            labels, info = read_labels(store, settings, progress)
            rows = np.flatnonzero(is_labeled(labels))
            labels = labels[rows]
        if not len(rows):
            raise InputError(f"None of the {store.rows:,} rows of {store.path} has a label.")
        if settings.split == "time":
            roles = None
        elif settings.splits is None:
            roles = store.splits_of(rows)
        else:
            roles = read_splits(store, settings, progress)[rows]
        labels, info = as_task(labels, info, settings.task)
        times = store.times if settings.split == "time" else store.row_times
        return cls(store, rows, labels, info, roles, None if times is None else times[rows])

    @cached_property
    def ids(self) -> list[NDArray[Any]]:
        """The columns that name each row in any store: its node's id, or its ids and its time."""
        return list(self.store.row_keys(self.rows).values())

    def split(self, settings: TrainSettings, seed: int) -> Split:
        return choose_split(settings, seed, self.labels, self.info, self.roles, self.times)

    def training_labels(self, split: Split) -> TrainingLabels:
        """What the label views of this split are made of."""
        return TrainingLabels(self.rows[split.train], self.labels[split.train], self.info)

    def views(self, names: list[str], order: int | None) -> list[TrainedView]:
        """These views as a model of these labels reads them, the spectral ones up to `order`."""
        return [self._view(name).up_to(order) for name in names]

    def fingerprints(self, views: list[TrainedView]) -> dict[str, str]:
        store = [view.fingerprint for view in views]
        rows, labels = input_fingerprint(self.rows), input_fingerprint(self.labels)
        return {
            "the store": store[0] if len(store) == 1 else fingerprint(*store),
            "the labels": fingerprint(rows, labels, asdict(self.info)),
            "the splits": input_fingerprint(self.times if self.roles is None else self.roles),
        }

    def _view(self, name: str) -> TrainedView:
        view = self.store.view(name)
        names = label_channels(self.info) if view.uses_labels else view.channel_names
        return TrainedView(
            name=name,
            terms=view.terms,
            channels=view.channels if names is None else len(names),
            channel_names=None if names is None else list(names),
            signal_kind=view.signal_kind,
            fingerprint=view.fingerprint,
            smoothing=view.contents.views[name].parameters.get("smoothing"),
            polynomials=view.polynomials,
        )


def store_with_labels(
    store: StoreFolder,
    training: TrainingLabels,
    cache: Path,
    resources: LocalResources,
    progress: Progress,
) -> StoreFolder:
    """`store` with label views of these training labels alone, which are kept in `cache`."""
    from polyprep.engine.label_views import with_training_labels

    rows, labels, info = training
    folder = cache / fingerprint(input_fingerprint(rows), input_fingerprint(labels))
    return with_training_labels(store, rows, labels, info, folder, resources, progress)


def own_features(store: StoreFolder, names: list[str]) -> list[str]:
    """The views among `names` whose first term is the rows' own features, and needs no graph."""
    views, target = [store.view(name) for name in names], store.contents.target
    if own := [view.name for view in views if view.operator == "own"]:
        return own
    return [view.name for view in views if view.basis and view.node_type == target][:1]


def stored_labels(store: StoreFolder) -> tuple[Positions, Labels, LabelInfo]:
    """The rows that have a label in the store itself, and those labels."""
    if store.label_info is None:
        raise InputError(f"{store.path} has no labels. Give them with --labels FILE.")
    rows, labels, step = [], [], max(1, _LABEL_VALUES // len(store.label_info.columns))
    for start in range(0, store.rows, step):
        piece = np.asarray(store.labels_of(slice(start, start + step)))
        known = np.flatnonzero(is_labeled(piece))
        rows.append(known + start)
        labels.append(piece[known])
    return np.concatenate(rows), np.concatenate(labels), store.label_info
