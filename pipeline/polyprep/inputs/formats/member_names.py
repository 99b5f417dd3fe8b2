"""Which members of a file play which part of a graph, by the names that publishers give them."""

import math
from dataclasses import replace
from typing import Any

from polyprep.core.errors import InputError
from polyprep.inputs.arrays.streams import SPLIT_KEY
from polyprep.inputs.formats.members import Member, Members, WholeMember, is_sparse

PART_NAMES = {
    "edges": (
        *("edges", "edge_index", "adj", "adj_matrix", "adjacency"),
        *("a", "network", "homo", "w"),
    ),
    "features": (
        *("features", "node_features", "node_feat", "feat", "x"),
        *("attr", "attr_matrix", "attributes", "attrb", "fea"),
    ),
    "labels": ("labels", "node_labels", "node_label", "label", "y", "gnd", "group"),
    "weights": ("edge_weight", "edge_weights"),
}


def keys_for(part: str, members: Members) -> list[str]:
    """The members whose names suit `part`."""
    if part == "splits":
        return [key for key in members if SPLIT_KEY.fullmatch(key.lower())]
    return [key for key in members if key.lower() in PART_NAMES.get(part, ())]


def per_edge(members: Members, edges: Member) -> list[str]:
    """The members that have a value or a row for each edge, and play no part of a node."""
    count = edges.shape[-1] if edges.shape[0] == 2 else edges.shape[0]
    taken = {key for part in ("features", "labels", "splits") for key in keys_for(part, members)}
    return [
        key
        for key, member in members.items()
        if member is not edges and key not in taken and not is_sparse(member)
        if member.shape[0] == count and len(member.shape) <= 2
    ]


def held_parts(members: Members, file_name: str) -> list[str]:
    """The parts, beside the edges, that a whole graph's file holds."""
    found = [part for part in ("features", "labels", "weights") if keys_for(part, members)]
    splits = keys_for("splits", members)
    # MATLAB counts positions from 1 and scipy from 0, and either may have written a .mat file.
    is_clear = not file_name.lower().endswith(".mat") or all("mask" in key for key in splits)
    return [*found, "splits"] if len(splits) > 1 and is_clear else found


def choose(part: str, members: Members, name: str) -> list[str]:
    """The keys of the members that a file gives for `part`: one, or several for splits."""
    found = keys_for(part, members)
    if part == "splits" and found and keys_for("edges", members):
        return found
    if len(members) == 1 or part not in PART_NAMES:
        return list(members)
    if len(found) != 1:
        raise InputError(
            f"{name} holds several arrays ({', '.join(members)}), and their names do not say "
            f"which holds the {part}. Choose one, as in {name}:{next(iter(found or members), '')}."
        )
    return found


def suited_to(part: str, member: Member) -> Member:
    """Labels are dense, and an adjacency matrix is sparse, however a file keeps them."""
    if not isinstance(member, WholeMember):
        return member
    load, shape = member.loader, member.shape
    if part == "labels" and member.is_sparse:
        size = 8 * math.prod(shape)
        return replace(member, is_sparse=False, nbytes=size, loader=lambda: load().toarray())
    if part == "edges" and not member.is_sparse and len(shape) == 2 and shape[0] == shape[1] > 2:
        return replace(member, is_sparse=True, loader=lambda: _sparse(load()))
    return member


def _sparse(dense: Any) -> Any:
    import scipy.sparse

    return scipy.sparse.csr_array(dense)
