"""A run's splits, carried over by id to the nodes of a later store.

Label views hold the training labels alone. A split that was drawn afresh would change them for
every node, whenever a label was added or the table came in another order.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Keys, digest
from polyprep.engine.ingest.nodes import labeled_nodes, only_kept
from polyprep.inputs.drawn_splits import TRAIN_SHARE, VALID_SHARE, id_keys
from polyprep.inputs.labels import ROLES, UNUSED
from polyprep.inputs.node_keys import percentiles_of
from polyprep.inputs.source import Source
from polyprep.inputs.streams import Split, SplitSource
from polyprep.runs.figures import SavedEvaluation


@dataclass(frozen=True, kw_only=True)
class _GivenSplits(SplitSource):
    splits: list[Split]

    def read(self, index: int) -> Split:
        return self.splits[index]


def carried_splits(source: Source, saved: list[SavedEvaluation], was_drawn: bool) -> SplitSource:
    """If the run's split `was_drawn`, a node that has since been labelled draws a role by id."""
    assert source.labels is not None
    ids = nodes = labeled_nodes(source.labels, source.nodes)
    if source.ids is not None:
        ids = np.concatenate(list(only_kept(source.ids.batches(0, source.nodes), nodes)))
    every = [each.roles_of(ids) for each in saved]
    if was_drawn:
        drawn = _drawn_roles(id_keys(ids))
        every = [np.where(roles == UNUSED, drawn, roles) for roles in every]
    splits = [Split(*(nodes[roles == role] for role in ROLES.values())) for roles in every]
    state = digest(nodes, *every)[:16]
    return _GivenSplits(name="the run's split", fingerprint=state, count=len(splits), splits=splits)


def _drawn_roles(keys: Keys) -> NDArray[np.int8]:
    bounds = 100 * TRAIN_SHARE, 100 * (TRAIN_SHARE + VALID_SHARE)
    return np.array(list(ROLES.values()), np.int8)[np.digitize(percentiles_of(keys), bounds)]
