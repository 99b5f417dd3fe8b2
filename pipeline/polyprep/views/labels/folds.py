"""The folds of the training labels, which keep a node's own label out of its views."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Positions
from polyprep.inputs import node_keys
from polyprep.store.contents import NODES
from polyprep.store.folder import StoreFolder
from polyprep.store.records import LABELS
from polyprep.views.signals.labels import TrainingLabels, has_targets, own_training_labels
from polyprep.views.signals.sketch import read_keys

NO_FOLD = -1  # hidden from a node that has no training label


class Folds:
    """Training labels, dealt into `count` folds by their nodes' ids.

    `names` are the channels of the label signal. `nodes` are the labelled nodes' positions,
    ascending, and `folds` their folds.
    """

    def __init__(
        self, store: StoreFolder, count: int, training: TrainingLabels | None = None
    ) -> None:
        contents, target = store.contents, store.contents.target
        self.training, self.count = training or own_training_labels(store), count
        self.names = contents.signals[contents.signal_name(LABELS, target)].channel_names or []
        self.has_targets = has_targets(self.names)
        self.nodes = store.array(NODES, "index").read(self.training.rows)
        keys = self.nodes.astype(np.uint64)
        if count > 1 and contents.node_types[target].has_ids:
            keys = read_keys(store, target)[self.nodes]
        self.folds = node_keys.folds_of(keys, count)

    def hidden_from(self, nodes: Positions) -> NDArray[np.int8]:
        """The fold that each of these nodes of the labelled type may not see."""
        if not len(self.nodes):
            return np.full(len(nodes), NO_FOLD, np.int8)
        places = self.nodes.searchsorted(nodes).clip(max=len(self.nodes) - 1)
        return np.where(self.nodes[places] == nodes, self.folds[places], NO_FOLD).astype(np.int8)

    @cached_property
    def overall(self) -> Floats:
        """The training means, indexed by the fold that is left out of them, or by `NO_FOLD`."""
        visible = (self.folds != fold for fold in [*range(self.count), NO_FOLD])
        return np.stack([self.training.take(each).overall(self.names) for each in visible])

    def gains(self, hidden: NDArray[np.int8] | int) -> Floats:
        """What scales up a sum of labels, to make good its `hidden` fold."""
        return np.where(hidden == NO_FOLD, 1, self.count / max(self.count - 1, 1))
