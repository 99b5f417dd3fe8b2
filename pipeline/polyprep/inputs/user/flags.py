"""A graph of one node type, as --edges, --features, --labels and --splits give it."""

from dataclasses import replace
from typing import Any

from polyprep.inputs.formats.objects import as_array, is_table, rereadable
from polyprep.inputs.source import LONE_TYPE
from polyprep.inputs.user.argument import other_parts
from polyprep.inputs.user.layout import (
    NODE_PARTS,
    EdgeSection,
    Layout,
    NodeSection,
    arguments,
    time_from_argument,
)
from polyprep.settings.inputs import InputSettings


def flags_layout(settings: InputSettings, nodes: object) -> Layout:
    """At most one edge file, which may hold the other parts too."""
    settings = _with_series_as_columns(_with_plain_objects(settings))
    values = {part: getattr(settings, part) for part in NODE_PARTS} | {"nodes": nodes}
    parts = arguments(values, settings)
    layout = Layout(settings, {LONE_TYPE: NodeSection(parts=parts, settings=settings)}, [])
    if settings.edges is None:
        return layout
    edges = arguments({"edges": settings.edges}, settings)
    held, unused = other_parts(edges["edges"])
    if "weights" in held:
        edges["weights"] = held.pop("weights")
    if settings.time_from:
        edges["time_from"] = time_from_argument(settings.time_from, settings)
    layout.edges.append(EdgeSection(parts=edges, settings=settings))
    columns = {"labels": settings.label_column, "splits": settings.split_column}
    parts |= {p: given for p, given in held.items() if values[p] is None and columns.get(p) is None}
    if unused:
        note = f"Not used from {edges['edges'].data.name}: {', '.join(unused)}."
        if any("edge" in key for key in unused):
            hint = "--weight-column, --time-column or --edge-type-column can name one."
            layout.warnings.append(f"{note} {hint}")
        else:
            layout.notes.append(note)
    return layout


def _with_plain_objects(settings: InputSettings) -> InputSettings:
    """Each stream of rows is collected once, though it may be given for several parts."""
    given = {part: getattr(settings, part) for part in ("edges", *NODE_PARTS)}
    collected: dict[int, Any] = {}
    for part, value in given.items():
        if is_table(value) and id(value) not in collected:
            collected[id(value)] = rereadable(value, f"the {part} argument")
    changes = {part: collected.get(id(value), value) for part, value in given.items()}
    if isinstance(settings.edges, list) and [*map(type, settings.edges[:3])] == [tuple, tuple]:
        # Two pairs would otherwise pass for a row of sources and a row of targets.
        pairs = as_array(settings.edges, "the edges argument")
        changes["edges"] = pairs.T if pairs.shape == (2, 2) else pairs
    return replace(settings, **changes)


def _with_series_as_columns(settings: InputSettings) -> InputSettings:
    """As in `labels=nodes["churn"]`, where the ids are in another column, not the index."""
    frame: Any = settings.features
    for part, flag in ("labels", "label_column"), ("splits", "split_column"):
        series = getattr(settings, part)
        are_pandas = hasattr(series, "iloc") and hasattr(frame, "iloc")
        if are_pandas and series.ndim == 1 < frame.ndim and series.index.equals(frame.index):
            name = part.removesuffix("s") if series.name is None else str(series.name)
            changes = {part: frame.rename(columns=str).assign(**{name: series}), flag: name}
            settings = replace(settings, **changes)
    return settings
