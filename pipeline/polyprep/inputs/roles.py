"""A split as one role for each node, which is where its faults show."""

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.labels import ROLES, UNUSED
from polyprep.inputs.streams import SplitSource


def split_roles(splits: SplitSource, nodes: int) -> NDArray[np.int8]:
    """As (nodes, splits)."""
    return np.stack([node_roles(splits, number, nodes) for number in range(splits.count)], axis=1)


def node_roles(splits: SplitSource, number: int, nodes: int) -> NDArray[np.int8]:
    roles, names = np.zeros(nodes, np.int8), {role: name for name, role in ROLES.items()}
    for name, members in splits.read(number)._asdict().items():
        if len(outside := members[(members < 0) | (members >= nodes)]):
            raise InputError(
                f"{splits.name} has the node id {outside[0]} in {name}. There are {nodes:,} "
                f"nodes, so ids must run from 0 to {nodes - 1}."
            )
        if len(shared := members[roles[members] != UNUSED]):
            raise InputError(
                f"{splits.name} puts node {shared[0]} in both {names[roles[shared[0]]]} and {name} "
                f"({len(shared):,} such nodes). A node can have only one role in a split."
            )
        roles[members] = ROLES[name]
    return roles
