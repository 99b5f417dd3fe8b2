"""The folds of the training labels, which keep a node's own label out of its views."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats
from polyprep.inputs import node_keys
from polyprep.store.contents import NODES
from polyprep.store.folder import StoreFolder
from polyprep.views.signals.labels import TrainingLabels, own_training_labels
from polyprep.views.signals.sketch import read_keys

NO_FOLD = -1  # hidden from a node that has no training label


class Folds:
    """Training labels, dealt into `count` folds by their nodes' ids.

    `names` are the channels of the label signal. `nodes` are the labelled nodes' positions,
    ascending, and `folds` their folds.
    """

    def __init__(
        self, stages: StoreFolder, training: TrainingLabels | None, names: list[str], count: int
    ) -> None:
        self.training, self.names = training or own_training_labels(stages), names
        self.count = count
        self.nodes = stages.array(NODES, "index").read(self.training.rows)
        keys, target = self.nodes.astype(np.uint64), stages.contents.target
        if count > 1 and stages.contents.node_types[target].has_ids:
            keys = read_keys(stages, target)[self.nodes]
        self.folds = node_keys.folds_of(keys, count)

    def hidden_from(self, nodes: NDArray[np.int64]) -> NDArray[np.int8]:
        """The fold that each of these nodes of the labelled type may not see."""
        if not len(self.nodes):
            return np.full(len(nodes), NO_FOLD, np.int8)
        places = self.nodes.searchsorted(nodes).clip(max=len(self.nodes) - 1)
        return np.where(self.nodes[places] == nodes, self.folds[places], NO_FOLD).astype(np.int8)

    @cached_property
    def overall(self) -> Floats:
        """The training means, indexed by the fold that is left out of them, or by `NO_FOLD`."""
        training = self.training
        visible = (self.folds != fold for fold in [*range(self.count), NO_FOLD])
        parts = (
            TrainingLabels(training.rows[v], training.labels[v], training.info) for v in visible
        )
        return np.stack([part.overall(self.names) for part in parts])
