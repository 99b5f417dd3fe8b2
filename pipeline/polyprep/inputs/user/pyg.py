"""PyG's `Data`, `HeteroData` and `TemporalData`, which are read without importing PyG."""

import os
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.inputs.formats.objects import as_array
from polyprep.inputs.formats.tensors import holds_typed_graph, load_torch
from polyprep.inputs.source import LONE_TYPE, tidy_name
from polyprep.inputs.user.layout import (
    NODE_PARTS,
    TARGET_SETTINGS,
    EdgeSection,
    Layout,
    NodeSection,
    arguments,
    without,
)
from polyprep.settings.inputs import InputSettings

Attributes = dict[str, Any]  # of one node type or one relation. A `Data` keeps both together.
_EDGE_SETTINGS = ("weight_column", "edge_type_column", "time_column")
_TIMES = "time", "edge_time", "node_time", "t"
# Usual attributes of edges, each with the setting that would put it to use.
_UNUSED = {
    "edge_type": "edge_type_column",
    "weight": "weight_column",
    **dict.fromkeys(_TIMES, "time_column"),
}
_MASKS = "train_mask", "val_mask", "valid_mask", "test_mask"


def is_pyg(value: object) -> bool:
    """A file counts if it holds a graph that is more than named arrays."""
    is_data = type(value).__module__.startswith("torch_geometric.data")
    return is_data or hasattr(type(value), "edge_index") or _is_typed(value)


def _is_typed(value: object) -> bool:
    if isinstance(value, str | os.PathLike):
        file = Location.of(value)
        return file.name.endswith((".pt", ".pth")) and holds_typed_graph(file)
    return hasattr(type(value), "edge_types")


def pyg_layout(settings: InputSettings, nodes: object) -> Layout:
    """Of `settings.edges`. Parts that the settings give replace the target type's own."""
    data: Any = settings.edges
    is_file = isinstance(data, str | os.PathLike)
    graph = load_torch(Location.of(data), os.fspath(data))[0] if is_file else data.to_dict()
    if not isinstance(graph, dict):
        raise InputError(f"{data} holds no single graph. Save one with torch.save(data, path).")
    graph.pop("_global_store", None)
    is_hetero = any(isinstance(key, tuple) for key in graph)
    stores = graph.values() if is_hetero else [graph]
    for key in _EDGE_SETTINGS:
        name = getattr(settings, key)
        if name not in (None, "none") and not any(name in store for store in stores):
            raise InputError(f"The PyG graph has no attribute {name!r} for {key}.")
    layout = Layout(settings, {}, [], name="graph", has_named_sections=_is_typed(data))
    add_sections = _add_hetero_data if is_hetero else _add_data
    add_sections(layout, graph, replace(settings, first_id=settings.first_id or 0), nodes)
    if settings.time_from not in (None, *layout.nodes):
        raise InputError(
            "A PyG graph takes no time_from. Give its edges or its nodes their times as an "
            "attribute, and name that with time_column."
        )
    ends = [f"{edges.source} {edges.name} {edges.target}" for edges in layout.edges]
    featureless = [kind for kind in layout.nodes.values() if "features" not in kind.parts]
    if layout.has_named_sections or featureless:
        counts = [f"{kind.name} {kind.count}" for kind in featureless]
        layout.identity["the PyG graph"] = ", ".join(ends + counts)
    return layout


def _add_data(layout: Layout, graph: Attributes, settings: InputSettings, nodes: object) -> None:
    if "src" in graph and "edge_index" not in graph:
        graph["edge_index"] = np.stack([as_array(graph[end], end) for end in ("src", "dst")])
        if graph.pop("y", None) is not None and settings.labels is None:
            layout.warnings.append(
                "The TemporalData's y labels its events, not its nodes, and is not used. To "
                "predict it, give labels as a table of src, dst, t and y, with row_ids='src,dst'."
            )
    layout.edges.append(_edge_section(graph, "The PyG Data", settings, layout.warnings))
    _add_nodes(layout, graph, LONE_TYPE, settings, nodes)


def _add_hetero_data(
    layout: Layout, graph: dict[Any, Attributes], settings: InputSettings, nodes: object
) -> None:
    names = [key for key in graph if isinstance(key, str)]
    labelled = [name for name in names if "y" in graph[name]] or names
    targets = labelled if settings.target_type is None else [settings.target_type]
    if len(targets) != 1 or targets[0] not in names:
        raise InputError(
            "Name the HeteroData's node type that has the labels with target_type. It has: "
            f"{', '.join(names)}."
        )
    _add_nodes(layout, graph[targets[0]], targets[0], settings, nodes)
    unlabelled = without(settings, *TARGET_SETTINGS, *NODE_PARTS, "links")
    for name in names:
        if name not in targets:
            _add_nodes(layout, graph[name], name, unlabelled, None)
    triples = [key for key in graph if isinstance(key, tuple) and not _is_reverse(graph, key)]
    uses = Counter(triple[1] for triple in triples)
    for triple in triples:
        # A setting applies to the relations that have that attribute.
        absent = [key for key in _EDGE_SETTINGS[:2] if getattr(settings, key) not in graph[triple]]
        own = without(settings, *absent)
        edges = _edge_section(graph[triple], f"The relation {triple}", own, layout.warnings)
        edges.source, edges.name, edges.target = map(tidy_name, triple)
        if uses[triple[1]] > 1:
            edges.name = tidy_name("_".join(triple))
        layout.edges.append(edges)
        # An end that has no entry of its own takes its ids from the edges.
        for end in sorted(edges.types):
            layout.nodes.setdefault(end, NodeSection(name=end, parts={}, settings=unlabelled))


def _is_reverse(graph: dict[Any, Attributes], triple: tuple[str, ...]) -> bool:
    """`ToUndirected` adds `rev_writes`, which is `~writes` here."""
    forward = triple[2], triple[1].removeprefix("rev_"), triple[0]
    if forward[1] == triple[1] or "edge_index" not in graph.get(forward, {}).keys() & graph[triple]:
        return False
    there, back = (as_array(graph[key]["edge_index"], "edge_index") for key in (forward, triple))
    return np.array_equal(there[::-1], back)


def _add_nodes(
    layout: Layout, store: Attributes, name: str, settings: InputSettings, nodes: object
) -> None:
    """The first type to be added is the labelled one."""
    if (name := tidy_name(name)) in layout.nodes:
        raise InputError("Two node types have the same name. Rename one.")
    held = {"features": store.get("x")}
    if not layout.nodes:
        masks = {key: store[key] for key in _MASKS if key in store}
        held |= {"labels": store.get("y"), "splits": masks or None}
    if time := _time_attribute(store, settings, of_edges=False):
        import pyarrow as pa

        times = as_array(store[time], time).reshape(-1)
        held["times"] = pa.table({"id": np.arange(len(times)), settings.time_column: times})
    held |= {part: value for part in NODE_PARTS if (value := getattr(settings, part)) is not None}
    layout.nodes[name] = NodeSection(
        name=name,
        parts=arguments(held | {"nodes": nodes}, settings, node_type=name),
        settings=settings,
        count=int(store["num_nodes"]) if "num_nodes" in store else None,
    )


def _edge_section(
    store: Attributes, title: str, settings: InputSettings, warnings: list[str]
) -> EdgeSection:
    """The settings that name columns of an edge table name attributes here."""
    edges, weights = store.get("edge_index"), store.get("edge_weight")
    if edges is None:
        advice = " Keep it, with ToSparseTensor(remove_edge_index=False)." * ("adj_t" in store)
        raise InputError(f"{title} has no edge_index.{advice}")
    asked = {key: getattr(settings, key) for key in _EDGE_SETTINGS}
    asked["time_column"] = _time_attribute(store, settings, of_edges=True)
    named = {key: name for key, name in asked.items() if _is_of_edges(store, name)}
    columns = {getattr(settings, key): name for key, name in named.items()}  # to its attribute
    for name in (name for name in ("edge_attr", "msg") if _is_of_edges(store, name)):
        if "time_column" in named or settings.edge_columns is not None:
            columns[name] = name  # Histories sum up what else the events carry.
        elif name not in columns.values():
            warnings.append(
                f"{title} has the attribute {name}, which is not used. With edge_columns='{name}*' "
                f"histories sum it up, and a single column can be weight_column={name!r}."
            )
    for name, key in _UNUSED.items():
        is_declined = key in named or getattr(settings, key) == "none"
        if _is_of_edges(store, name) and name not in columns.values() and not is_declined:
            warnings.append(
                f"{title} has the attribute {name}, which is not used without {key}={name!r}."
            )
    if columns:
        if weights is not None and "weight_column" not in named:
            columns["edge_weight"] = "edge_weight"
            settings = replace(settings, weight_column="edge_weight")
        edges, weights = _table(store, title, columns), None
    parts = arguments({"edges": edges, "weights": weights}, settings)
    return EdgeSection(parts=parts, settings=settings)


def _time_attribute(store: Attributes, settings: InputSettings, of_edges: bool) -> str | None:
    """Once times are asked for, a type or a relation may have its own under a usual name."""
    if settings.time_column in (None, "none"):
        return None
    names = (name for name in (settings.time_column, *_TIMES) if name in store)
    return next((name for name in names if _is_of_edges(store, name) == of_edges), None)


def _is_of_edges(store: Attributes, name: str | None) -> bool:
    """By its name or its length, since a `Data` keeps those of edges and of nodes together."""
    if name is None or name not in store or "edge_index" not in store or "node" in name:
        return False
    counts = (len(store[key]) for key in ("x", "y") if key in store)
    nodes, count = store.get("num_nodes", next(counts, None)), len(store[name])
    return bool(
        count == store["edge_index"].shape[1] or "edge" in name or nodes not in (None, count)
    )


def _table(store: Attributes, title: str, attributes: dict[str, str]) -> Any:
    """`attributes` gives the attribute for each column. One with rows gives several."""
    import pyarrow as pa

    sources, targets = as_array(store["edge_index"], "edge_index")
    columns = {"source": sources, "target": targets}
    for column, name in attributes.items():
        if len(values := as_array(store[name], name)) != len(sources):
            raise InputError(
                f"{title} has {len(sources):,} edges, and its {name} has shape {values.shape}. "
                "Give it one value for each edge."
            )
        parts = values.reshape(len(values), -1).T
        columns |= {f"{column}_{at}" if len(parts) > 1 else column: v for at, v in enumerate(parts)}
    return pa.table(columns)
