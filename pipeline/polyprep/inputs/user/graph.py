"""The user's own files and objects: as a whole graph, or in place of parts of a named one."""

import re
from dataclasses import fields, replace
from functools import partial

from polyprep.core.errors import InputError
from polyprep.inputs.formats import wildcards
from polyprep.inputs.source import Inputs, Source, tidy_name
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.flags import flags_layout
from polyprep.inputs.user.graph_file import graph_file_layout
from polyprep.inputs.user.layout import EdgeSection, Layout, NodeSection
from polyprep.inputs.user.pyg import is_pyg, pyg_layout
from polyprep.inputs.user.reading.assembly import read_graph, read_over_named_set
from polyprep.inputs.user.survey.checks import check_layout, survey
from polyprep.inputs.workspace import Workspace, releasing_memory
from polyprep.settings.base import flag_name
from polyprep.settings.inputs import PART_SETTINGS, InputSettings, listed

# These name files, which enter an input's identity by their contents.
_FILE_SETTINGS = (*PART_SETTINGS, "graph", "dataset", "data_dir", "time_from")


def locate_user_graph(settings: InputSettings, nodes: object = None) -> Inputs:
    """`nodes` is the file or the ids that --nodes gives."""
    if settings.graph is not None:
        layout = graph_file_layout(settings, nodes)
    elif is_pyg(settings.edges):
        layout = pyg_layout(settings, nodes)
    elif settings.edges is not None or settings.links is not None:
        layout = flags_layout(settings, nodes)
    else:
        raise InputError(
            "Name a graph: --dataset NAME, or --edges FILE, or --graph FILE.toml, or "
            "a table's shared values with --links."
        )
    for section in [*layout.nodes.values()]:
        for entry in listed(section.settings.links):
            _add_link(layout, section, entry)

    @releasing_memory()
    def read(workspace: Workspace) -> Source:
        return read_graph(survey(layout), workspace)

    name = layout.name or _store_name(layout.edges[0].given)
    return Inputs(
        name=name, identity=_identity(layout), open=read, check=partial(check_layout, layout)
    )


def replace_parts(named: Inputs, settings: InputSettings, nodes: object = None) -> Inputs:
    """A named data set with the user's features, labels, splits or choice of nodes."""
    layout = flags_layout(settings, nodes)

    @releasing_memory()
    def read(workspace: Workspace) -> Source:
        surveyed = survey(layout)  # first, so that a fault shows before a download
        return read_over_named_set(named.open(workspace), surveyed, workspace)

    identity = named.identity | _identity(layout)
    return replace(named, identity=identity, open=read, check=partial(check_layout, layout))


def _add_link(layout: Layout, section: NodeSection, entry: str) -> None:
    """An entry of --links is a node type for some columns' values, and a relation to them."""
    if (table := section.parts.get("features") or section.parts.get("labels")) is None:
        raise InputError("--links names columns of the node table. Give it as --features.")
    name = tidy_name(re.sub(r"[\W_]*[*?][\W_]*", "_", entry)).strip("_") or "link"
    layout.nodes.setdefault(name, NodeSection(name=name, parts={}, settings=InputSettings()))
    is_taken = any(edges.name == name for edges in layout.edges)
    layout.edges.append(
        EdgeSection(
            name=f"{section.name}_{name}" if is_taken else name,
            parts={"edges": table},
            settings=section.settings,
            place=section.place,
            source=section.name,
            target=name,
            link=entry,
        )
    )


def _store_name(edges: Argument) -> str:
    if not edges.is_file:
        return "graph"
    file = wildcards.matches(edges.data)[0] if wildcards.is_pattern(edges.data) else edges.data
    return re.sub(r"(?i)(\.\w+)?(\.(gz|gzip|bz2|zst|xz|zip))?$", "", file.name) or "graph"


def _identity(layout: Layout) -> dict[str, str]:
    """The state of each file, and the settings. A file that plays several parts is read once."""
    identity, states = dict(layout.identity), list[tuple[Argument, str]]()
    for section in layout.sections:
        title = f"[{'edges' if isinstance(section, EdgeSection) else 'nodes'}.{section.name}]"
        for part, given in section.parts.items():
            known = next((state for other, state in states if other.is_same(given)), None)
            name = f"{part} of {title}" if layout.has_named_sections else flag_name(part)
            identity[name] = known or given.identity()
            states.append((given, identity[name]))
    return identity | _changed_settings(layout.settings)


def _changed_settings(settings: InputSettings) -> dict[str, str]:
    """Only those that differ from their defaults, so that a new setting changes no identity."""
    changed = {}
    for setting in fields(InputSettings):
        value = getattr(settings, setting.name)
        if value is not None and setting.name not in _FILE_SETTINGS:
            text = value if isinstance(value, str) else ",".join(listed(value))
            if setting.default is None or text != str(setting.default):
                changed[flag_name(setting.name)] = text
    return changed
