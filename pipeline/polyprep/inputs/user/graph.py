"""The user's own files and objects: as a whole graph, or in place of parts of a named one."""

import re
from dataclasses import fields, replace
from functools import partial

from polyprep.core.errors import InputError
from polyprep.inputs.formats import wildcards
from polyprep.inputs.memory_budget import releasing_memory
from polyprep.inputs.streams import Encodings, Inputs, Source, Workspace
from polyprep.inputs.user import pyg
from polyprep.inputs.user.argument import Argument, whole_graph
from polyprep.inputs.user.graph_file import GraphFile
from polyprep.inputs.user.layout import (
    NODE_PARTS,
    EdgeSection,
    GraphLayout,
    NodeSection,
    arguments,
    time_table,
)
from polyprep.inputs.user.links import with_links
from polyprep.inputs.user.objects import unpack
from polyprep.inputs.user.reading.assembly import GraphReader
from polyprep.inputs.user.survey.checks import check_layout
from polyprep.settings.base import flag_name
from polyprep.settings.inputs import PART_SETTINGS, InputSettings, listed


def locate_user_graph(settings: InputSettings, nodes: object = None) -> Inputs:
    """`nodes` is the file or the ids that --nodes gives."""
    if settings.graph is not None:
        file = GraphFile(settings)
        layout, name, identity = (
            with_links(file.layout(nodes)),
            file.name,
            {"--graph": file.state()},
        )
    elif pyg.is_pyg(settings.edges):
        layout, name = pyg.pyg_layout(settings.edges, settings, nodes), "graph"
        ends = [f"{edges.source} {edges.name} {edges.target}" for edges in layout.relations]
        counts = [
            f"{kind.name} {kind.count}" for kind in layout.types if "features" not in kind.parts
        ]
        is_described = pyg.is_typed(settings.edges) or counts
        identity = {"the PyG graph": ", ".join(ends + counts)} if is_described else {}
    elif settings.edges is not None or settings.links is not None:
        settings = unpack(settings)
        layout, identity = with_links(_plain_layout(settings, nodes)), {}
        name = _store_name(layout.relations[0].parts["edges"])
    else:
        raise InputError(
            "Name a graph: --dataset NAME, or --edges FILE, or --graph FILE.toml, or "
            "a table's shared values with --links."
        )

    @releasing_memory()
    def read(workspace: Workspace) -> Source:
        return GraphReader(layout, check_layout(layout, settings), workspace).own_graph()

    is_plain = settings.graph is None and not pyg.is_typed(settings.edges)
    identity |= layout.identity(is_plain) | _changed_settings(settings)
    return Inputs(name=name, identity=identity, open=read, check=partial(_check, layout, settings))


def replace_parts(inputs: Inputs, settings: InputSettings, nodes: object = None) -> Inputs:
    """A named data set with the user's features, labels, splits or choice of nodes."""
    settings = unpack(settings)
    layout = _plain_layout(settings, nodes)

    @releasing_memory()
    def read(workspace: Workspace) -> Source:
        reader = GraphReader(layout, check_layout(layout, settings), workspace)
        return reader.over_named_set(inputs.open(workspace))

    identity = inputs.identity | layout.identity(is_plain=True) | _changed_settings(settings)
    return replace(inputs, identity=identity, open=read, check=partial(_check, layout, settings))


def _plain_layout(settings: InputSettings, nodes: object) -> GraphLayout:
    """One node type and at most one edge file, which may hold the other parts too."""
    values = {part: getattr(settings, part) for part in NODE_PARTS} | {"nodes": nodes}
    parts = arguments(values, settings)
    if settings.edges is None:
        return GraphLayout([NodeSection(parts=parts, settings=settings)], [])
    edges = arguments({"edges": settings.edges}, settings)
    held, unused = whole_graph(edges["edges"])
    edges |= {"weights": held.pop("weights")} if "weights" in held else {}
    edges |= time_table(settings.time_from, settings) if settings.time_from else {}
    columns = {"labels": settings.label_column, "splits": settings.split_column}
    parts |= {p: given for p, given in held.items() if values[p] is None and columns.get(p) is None}
    layout = GraphLayout(
        [NodeSection(parts=parts, settings=settings)], [EdgeSection(parts=edges, settings=settings)]
    )
    if unused:
        remarks = layout.warnings if any("edge" in key for key in unused) else layout.notes
        hint = " --weight-column, --time-column or --edge-type-column can name one." * (
            remarks is layout.warnings
        )
        remarks.append(f"Not used from {edges['edges'].data.name}: {', '.join(unused)}.{hint}")
    return layout


def _store_name(edges: Argument) -> str:
    if not edges.is_file:
        return "graph"
    file = wildcards.matches(edges.data)[0] if wildcards.is_pattern(edges.data) else edges.data
    return re.sub(r"(?i)(\.\w+)?(\.(gz|gzip|bz2|zst|xz|zip))?$", "", file.name) or "graph"


@releasing_memory()
def _check(
    layout: GraphLayout,
    settings: InputSettings,
    encodings: Encodings,
    inferred: dict[str, str] | None = None,
) -> None:
    survey = check_layout(layout, settings)
    if layout.has_tables:
        from polyprep.inputs.user.survey.first_rows import check_first_rows

        check_first_rows(survey, encodings, inferred or {})


def _changed_settings(settings: InputSettings) -> dict[str, str]:
    """Only those that differ from their defaults, so that a new setting changes no identity."""
    changed = {}
    for setting in fields(InputSettings):
        value = getattr(settings, setting.name)
        if value is not None and setting.name not in (
            *PART_SETTINGS,
            "graph",
            "dataset",
            "data_dir",
            "time_from",
        ):
            text = value if isinstance(value, str) else ",".join(listed(value))
            if setting.default is None or text != str(setting.default):
                changed[flag_name(setting.name)] = text
    return changed
