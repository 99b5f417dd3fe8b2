"""A run's split, carried over by id to the nodes of a later store.

Label views hold the training labels alone. A split that was drawn afresh would change them for
every node, whenever a label was added or the table came in another order.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from polyprep.engine.ingest.nodes import labeled_nodes, only_kept
from polyprep.inputs.drawn_splits import TRAIN_SHARE, VALID_SHARE, id_keys
from polyprep.inputs.labels import ROLES, UNUSED
from polyprep.inputs.node_keys import percentiles_of
from polyprep.inputs.streams import Source, Split, SplitSource
from polyprep.runs.figures import SavedEvaluation


@dataclass(frozen=True, kw_only=True)
class _OneSplit(SplitSource):
    split: Split

    def read(self, index: int) -> Split:
        return self.split


@dataclass(frozen=True)
class RunSplit:
    saved: SavedEvaluation
    was_drawn: bool  # if so, a node that has been labelled since draws a role from its id

    @property
    def fingerprint(self) -> str:
        return _digest(self.saved.arrays["keys"], self.saved.arrays["roles"])

    def on(self, source: Source) -> SplitSource:
        assert source.labels is not None
        ids = nodes = labeled_nodes(source.labels, source.nodes)
        if source.ids is not None:
            ids = np.concatenate(list(only_kept(source.ids.batches(0, source.nodes), nodes)))
        roles, keys = self.saved.roles_of(ids), id_keys(ids)
        if self.was_drawn:
            roles = np.where(roles == UNUSED, _drawn_roles(keys), roles)
        split = Split(*(nodes[roles == role] for role in ROLES.values()))
        state = _digest(nodes, roles)
        return _OneSplit(name="the run's split", fingerprint=state, count=1, split=split)


def _drawn_roles(keys: NDArray[np.uint64]) -> NDArray[np.int8]:
    bounds = 100 * TRAIN_SHARE, 100 * (TRAIN_SHARE + VALID_SHARE)
    return np.array(list(ROLES.values()), np.int8)[np.digitize(percentiles_of(keys), bounds)]


def _digest(*arrays: NDArray[np.generic]) -> str:
    return hashlib.sha256(b"".join(each.tobytes() for each in arrays)).hexdigest()[:16]
