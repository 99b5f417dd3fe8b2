"""The signal `labels`: what the training rows of one split are labelled with.

It is sparse, so it has an operator of its own, which also keeps a node's label from itself.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Positions
from polyprep.core.files import fingerprint
from polyprep.inputs.drawn_splits import stratified_split
from polyprep.inputs.labels import TRAIN, LabelInfo, is_labeled
from polyprep.store.contents import NODES, Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.records import LABELS, SignalRecord
from polyprep.views.signals.signal import SignalKind


class TrainingLabels(NamedTuple):
    rows: Positions  # of the store, ascending
    labels: NDArray[Any]  # (rows, columns), coded as `info` says
    info: LabelInfo

    def take(self, places: NDArray[Any] | slice) -> "TrainingLabels":
        return TrainingLabels(self.rows[places], self.labels[places], self.info)

    def cells(
        self, names: list[str], channels: slice | None = None
    ) -> tuple[Positions, Positions, NDArray[Any]]:
        """The values that are not zero, by row: each one's place in `rows`, channel and value.

        `names` are the signal's channels. With `channels`, only those count, from its start.
        """
        channels = channels or slice(0, len(names))
        place = {name: at - channels.start for at, name in enumerate(names)}
        own = np.array([place.get(name, -1) for name in label_channels(self.info)])
        own[own >= channels.stop - channels.start] = -1
        if self.info.classes:
            found = own[self.labels[:, 0].astype(np.int64)]
            rows = np.flatnonzero(found >= 0)
            return rows, found[rows], np.ones(len(rows))
        wanted = np.flatnonzero(own >= 0)
        if self.info.task == "regression":
            targets = self.labels[:, wanted // 2]
            values = np.where(wanted % 2, ~np.isnan(targets), np.nan_to_num(targets))
        else:
            values = np.nan_to_num(self.labels[:, wanted])
        rows, columns = np.nonzero(values)
        return rows, own[wanted][columns], values[rows, columns]

    def overall(self, names: list[str]) -> Floats:
        """Each channel's mean over the known labels. A target's share known is left at 0."""
        _, channels, values = self.cells(names)
        totals = np.bincount(channels, values, len(names)).astype(np.float64)
        if not has_targets(names):
            return totals / max(len(self.rows), 1)
        totals[::2] /= np.maximum(totals[1::2], 1)
        totals[1::2] = 0
        return totals


def has_targets(names: list[str] | None) -> bool:
    """Whether these channels are pairs: the mean of a regression's target, and the share known."""
    return names is not None and names[1:2] == [f"{names[0]}:known"]


def label_channels(info: LabelInfo) -> list[str]:
    """One for each class or yes/no column. A target has two: its mean, and the share known."""
    if info.classes:
        return [f"{info.columns[0]}={name}" for name in info.classes]
    if info.task == "regression":
        return [name for column in info.columns for name in (column, f"{column}:known")]
    return list(info.columns)


def own_training_labels(store: StoreFolder, split: int = 0) -> TrainingLabels:
    """Those of a split of the store, or of the one that training draws when it has none."""
    info, labels = store.contents.label_info, store.array(NODES, "labels").read()
    assert info is not None
    if store.contents.splits:
        roles = store.array(NODES, "splits").read(width=split + 1)[:, split]
        rows = np.flatnonzero((roles == TRAIN) & is_labeled(labels))
    else:
        rows = stratified_split(labels, info, seed=0)[0]
    return TrainingLabels(rows, labels[rows], info)


def label_record(contents: Contents, info: LabelInfo, state: str) -> SignalRecord:
    """`state` is a fingerprint of the training labels."""
    names = label_channels(info)
    return SignalRecord(
        kind=LABELS,
        node_type=contents.target,
        channels=len(names),
        channel_names=names,
        fingerprint=fingerprint(LABELS, state),
    )


def _declare(contents: Contents, node_type: str) -> Contents:
    assert contents.label_info is not None
    state = contents.fingerprint_of(NODES)
    return contents.with_signal(label_record(contents, contents.label_info, state))


KIND = SignalKind(
    name=LABELS,
    declare=_declare,
    open=None,
    exists=lambda contents, node_type: node_type == contents.target and bool(contents.label_info),
)
