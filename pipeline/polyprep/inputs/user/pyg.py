"""PyG's `Data` and `HeteroData`, which are recognised without importing PyG."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from polyprep.core.errors import InputError
from polyprep.inputs.names import tidy_name
from polyprep.inputs.streams import LONE_TYPE
from polyprep.inputs.user.layout import (
    NODE_PARTS,
    TARGET_SETTINGS,
    EdgeSection,
    GraphLayout,
    NodeSection,
    arguments,
    without,
)
from polyprep.inputs.user.objects import as_array
from polyprep.settings.inputs import InputSettings

_EDGE_SETTINGS = ("weight_column", "edge_type_column", "time_column")
# Usual attributes of edges, each with the setting that would put it to use.
_UNUSED = {
    "edge_attr": "weight_column",
    "edge_type": "edge_type_column",
    **dict.fromkeys(("time", "edge_time"), "time_column"),
}
_MASKS = "train_mask", "val_mask", "valid_mask", "test_mask"


def is_pyg(value: object) -> bool:
    kind = type(value)
    return (
        kind.__module__.startswith("torch_geometric.data")
        or hasattr(kind, "edge_index")
        or is_typed(value)
    )


def is_typed(value: object) -> bool:
    return hasattr(type(value), "edge_types")


def pyg_layout(data: Any, settings: InputSettings, nodes: object) -> GraphLayout:
    """Parts that the settings give replace the target type's own."""
    warnings: list[str] = []
    settings = replace(settings, first_id=settings.first_id or 0)
    for key in _EDGE_SETTINGS:
        stores = data.stores if key == "time_column" else data.edge_stores
        name = getattr(settings, key)
        if name is not None and not any(name in store for store in stores):
            raise InputError(f"The PyG graph's edges have no attribute {name!r} for {key}.")
    if not is_typed(data):
        relation = _edge_section(data, "The PyG Data", settings, warnings)
        return GraphLayout([_node_section(data, LONE_TYPE, settings, nodes)], [relation], warnings)
    target = _target(data, settings)
    types = [_node_section(data[target], target, settings, nodes)]
    plain = without(settings, *TARGET_SETTINGS, *NODE_PARTS)
    for name in data.node_types:
        if name != target:
            types.append(_node_section(data[name], name, plain, None, is_target=False))
    triples = [triple for triple in data.edge_types if not _is_reverse(data, triple)]
    uses, relations = Counter(triple[1] for triple in triples), []
    for triple in triples:
        name = tidy_name(triple[1] if uses[triple[1]] == 1 else "_".join(triple))
        relation = _edge_section(data[triple], f"The relation {triple}", settings, warnings)
        source, _, end = map(tidy_name, triple)
        relations.append(replace(relation, name=name, source=source, target=end))
    for section in relations:
        # An end that has no entry of its own takes its ids from the edges.
        for name in sorted({section.source, section.target} - {known.name for known in types}):
            types.append(NodeSection(name=name, parts={}, settings=plain))
    if not relations:
        raise InputError("The HeteroData has no edges.")
    return GraphLayout(types, relations, warnings)


def _target(data: Any, settings: InputSettings) -> str:
    labelled = [name for name in data.node_types if "y" in data[name]] or data.node_types
    candidates = labelled if settings.target_type is None else [settings.target_type]
    if len(candidates) != 1 or candidates[0] not in data.node_types:
        raise InputError(
            "Name the HeteroData's node type that has the labels with target_type. It has: "
            f"{', '.join(data.node_types)}."
        )
    return str(candidates[0])


def _is_reverse(data: Any, triple: tuple[str, str, str]) -> bool:
    """`ToUndirected` adds `rev_writes`, which is `~writes` here."""
    forward = triple[2], triple[1].removeprefix("rev_"), triple[0]
    if forward[1] == triple[1] or forward not in data.edge_types:
        return False
    there, back = (as_array(data[key].edge_index, "edge_index") for key in (forward, triple))
    return np.array_equal(there[::-1], back)


def _node_section(
    store: Any, name: str, settings: InputSettings, nodes: object, is_target: bool = True
) -> NodeSection:
    masks = {key: store[key] for key in _MASKS if key in store}
    held = {"features": getattr(store, "x", None)}
    if is_target:
        held |= {"labels": getattr(store, "y", None), "splits": masks or None}
        if (time := settings.time_column) and time in store and not _is_of_edges(store, time):
            held["times"] = _node_times(store, time)
    held |= {part: value for part in NODE_PARTS if (value := getattr(settings, part)) is not None}
    return NodeSection(
        name=tidy_name(name),
        parts=arguments(held | {"nodes": nodes}, settings, node_type=tidy_name(name)),
        settings=settings,
        count=int(store.num_nodes) if "num_nodes" in store else None,
    )


def _edge_section(
    store: Any, title: str, settings: InputSettings, warnings: list[str]
) -> EdgeSection:
    """The settings that name columns of an edge table name attributes here."""
    edges, weights = getattr(store, "edge_index", None), getattr(store, "edge_weight", None)
    if edges is None:
        raise InputError(f"{title} has no edge_index.")
    named = {
        key: name for key in _EDGE_SETTINGS if _is_of_edges(store, name := getattr(settings, key))
    }
    for attribute, key in _UNUSED.items():
        if _is_of_edges(store, attribute) and attribute not in named.values() and key not in named:
            warnings.append(
                f"{title} has an {attribute}, which is not used without {key}={attribute!r}."
            )
    if is_typed(settings.edges):  # A setting applies to the relations that have that attribute.
        absent = [key for key in _EDGE_SETTINGS[:2] if key not in named]
        settings = without(settings, *absent)
    if named:
        if weights is not None and "weight_column" not in named:
            named["weight_column"] = "edge_weight"
            settings = replace(settings, weight_column="edge_weight")
        edges, weights = _table(store, title, [*named.values()]), None
    parts = arguments({"edges": edges, "weights": weights}, settings)
    return EdgeSection(parts=parts, settings=settings)


def _is_of_edges(store: Any, name: str | None) -> bool:
    """A `Data` keeps the attributes of its nodes and of its edges together."""
    if name is None or name not in store or "edge_index" not in store:
        return False
    count = len(store[name])
    return count == store.num_edges or "edge" in name or count != getattr(store, "num_nodes", None)


def _node_times(store: Any, name: str) -> Any:
    import pyarrow as pa

    times = as_array(store[name], name).reshape(-1)
    return pa.table({"id": np.arange(len(times)), name: times})


def _table(store: Any, title: str, attributes: list[str]) -> Any:
    import pyarrow as pa

    sources, targets = as_array(store.edge_index, "edge_index")
    columns = {"source": sources, "target": targets}
    for name in attributes:
        if (values := as_array(store[name], name)).size != len(sources):
            raise InputError(
                f"{title} has {len(sources):,} edges, and its {name} has shape {values.shape}. "
                "Give it one value for each edge."
            )
        columns[name] = values.reshape(-1)
    return pa.table(columns)
