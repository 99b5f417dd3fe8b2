"""A graph of several node types and relations, as a TOML file describes it."""

import os
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

from polyprep.core.errors import InputError
from polyprep.core.files import Location, fingerprint
from polyprep.inputs.source import tidy_name
from polyprep.inputs.user.argument import other_parts
from polyprep.inputs.user.layout import (
    NODE_PARTS,
    TARGET_SETTINGS,
    EdgeSection,
    Layout,
    NodeSection,
    arguments,
    time_from_argument,
    without,
)
from polyprep.settings.base import flag_name, refuse_unknown
from polyprep.settings.inputs import EDGE_KEYS, NODE_KEYS, PART_SETTINGS, InputSettings

# Flags that name one table's columns. The others are defaults for every section.
_ONE_TABLE = (*PART_SETTINGS["edges"], "links", *PART_SETTINGS["features"])
_TEXT_KEYS = {each.name for each in fields(InputSettings) if each.type in (str, str | None)}
_KEYS = {
    "nodes": (*NODE_PARTS, *NODE_KEYS),
    "edges": ("file", "from", "to", "directed", *EDGE_KEYS),
}
Toml = dict[str, Any]


def graph_file_layout(settings: InputSettings, nodes: object) -> Layout:
    """`nodes` is the file or the ids that --nodes gives."""
    file = str(settings.graph)
    document = _parse(file)
    types = _sections(document, "nodes", file)
    has_only_links = "edges" not in document and any("links" in keys for keys in types.values())
    relations = {} if has_only_links else _sections(document, "edges", file)
    target = _node_type(settings.target_type or document.get("target"), types, "target", file)
    for key in _ONE_TABLE:
        if getattr(settings, key) is not None:
            raise InputError(
                f"{flag_name(key)} is about one table, and {file} has several. Put the key {key} "
                "in that table's section."
            )
    time = [str(document["time_column"])] if "time_column" in document else []
    defaults = settings
    if time and settings.time_column is None:
        defaults = replace(settings, time_column=time[0])
    names = sorted(types, key=lambda name: name != target)
    # The state changes with what the file says, but not with its comments or where its inputs lie.
    said = [
        [name, {key: str(value) for key, value in keys.items() if key not in ("file", *NODE_PARTS)}]
        for name, keys in (*types.items(), *relations.items())
    ]
    return Layout(
        settings,
        {name: _node_section(name, types[name], defaults, target, nodes) for name in names},
        [_edge_section(name, keys, defaults, types) for name, keys in relations.items()],
        name=_store_name(Location.of(file)),
        identity={"--graph": fingerprint(target, said, *time)},
        has_named_sections=True,
    )


def _parse(file: str) -> Toml:
    try:
        document = tomllib.loads(Location.of(file).read().decode("utf-8-sig"))
    except FileNotFoundError:
        raise InputError(f"--graph {file} does not exist.") from None
    except (OSError, ValueError) as error:
        is_escape = "\\" in str(error) or "hex" in str(error)
        advice = " Put a Windows path in single quotes." if is_escape else ""
        raise InputError(f"Cannot read {file} as TOML: {error}.{advice}") from error
    refuse_unknown(document, ("target", "time_column", *_KEYS), file, "key")
    return document


def _store_name(file: Location) -> str:
    """That of the file or, for `graph.toml`, of its folder."""
    stem = file.name.removesuffix(".toml")
    return (file.parent.name or stem) if stem == "graph" else stem


def _sections(document: Toml, kind: str, file: str) -> dict[str, Toml]:
    """The keys of each [kind.NAME], checked."""
    found = document.get(kind)
    if not (found and isinstance(found, dict) and all(isinstance(v, dict) for v in found.values())):
        each = "node type" if kind == "nodes" else "relation"
        raise InputError(f"{file} needs a section [{kind}.NAME] for each {each}.")
    sections = {}
    for name, keys in found.items():
        if tidy_name(name) != name:
            raise InputError(
                f"{name!r} in {file} becomes part of the views' names, so it takes at most 64 "
                f"letters, digits, _ and -. Rename it, such as to {tidy_name(name)}."
            )
        place = f"[{kind}.{name}] of {file}"
        sections[name] = {key.replace("-", "_"): value for key, value in keys.items()}
        refuse_unknown(sections[name], _KEYS[kind], place, "key")
        for key, value in keys.items():
            if value == "":
                raise InputError(f"`{key}` is empty in {place}. Give it a value, or remove it.")
    return sections


def _node_type(name: object, types: Collection[str], key: str, place: str) -> str:
    """The node type that `key` names. With only one, it can be left out."""
    if name is None and len(types) == 1:
        return next(iter(types))
    if not isinstance(name, str) or name not in types:
        fact = f"{place} has no `{key}`" if name is None else f"`{key}` is {name!r} in {place}"
        raise InputError(f"{fact}. It must name a node type: {', '.join(types)}.")
    return name


def _node_section(
    name: str, keys: Toml, defaults: InputSettings, target: str, nodes: object
) -> NodeSection:
    place = f"[nodes.{name}] of {defaults.graph}"
    files = {part: _path(keys[part], defaults, place) for part in NODE_PARTS if part in keys}
    if name == target:
        flags = {part: getattr(defaults, part) for part in NODE_PARTS} | {"nodes": nodes}
        files |= {part: value for part, value in flags.items() if value is not None}
    elif wrong := keys.keys() & {"labels", "splits"}:
        raise InputError(
            f"{place} has {min(wrong)}, and only the target type, {target}, can. Remove them, or "
            "change `target`."
        )
    else:
        defaults = without(defaults, *TARGET_SETTINGS)
    with _naming(place):
        settings = _own_settings(keys, defaults)
        parts = arguments(files, settings, node_type=name, **_own_time(keys))
    return NodeSection(name=name, parts=parts, settings=settings, place=place)


def _edge_section(
    name: str, keys: Toml, defaults: InputSettings, types: Collection[str]
) -> EdgeSection:
    place = f"[edges.{name}] of {defaults.graph}"
    if "file" not in keys:
        raise InputError(f"{place} has no `file`.")
    if not isinstance(directed := keys.get("directed", False), bool):
        raise InputError(f"`directed` is {directed!r} in {place}. It must be true or false.")
    source, target = (_node_type(keys.get(end), types, end, place) for end in ("from", "to"))
    file = _path(keys["file"], defaults, place)
    with _naming(place):
        settings = _own_settings(keys, without(defaults, *TARGET_SETTINGS))
        parts = arguments({"edges": file}, settings, end_types=(source, target), **_own_time(keys))
    if settings.time_from is not None and settings.time_from not in types:
        parts["time_from"] = time_from_argument(
            _path(settings.time_from, defaults, place), settings
        )
    if weights := other_parts(parts["edges"])[0].get("weights"):
        parts["weights"] = weights
    return EdgeSection(
        name=name,
        parts=parts,
        settings=settings,
        place=place,
        source=source,
        target=target,
        directed=directed,
    )


@contextmanager
def _naming(place: str) -> Iterator[None]:
    """An error names the section, in place of a flag that nobody typed."""
    try:
        yield
    except InputError as error:
        fact = re.sub(r"^--(edges|features|labels|splits) ", "", str(error))
        raise InputError(f"In {place}, {fact}") from None


def _own_settings(keys: Toml, defaults: InputSettings) -> InputSettings:
    """TOML lets a column's number and `header = true` go without quotes."""
    changes = {key: keys[key] for key in keys.keys() & {*NODE_KEYS, *EDGE_KEYS}}
    for key, value in changes.items():
        if key == "header" and isinstance(value, bool):
            changes[key] = "yes" if value else "no"
        elif key in _TEXT_KEYS and type(value) is int:
            changes[key] = str(value)
    return replace(defaults, **changes)


def _own_time(keys: Toml) -> dict[str, bool]:
    return {"time_is_shared": False} if "time_column" in keys else {}


def _path(value: object, settings: InputSettings, place: str) -> Any:
    """Relative to the graph file. Splits may be a path for each role."""
    if isinstance(value, dict):
        return {role: _path(file, settings, place) for role, file in value.items()}
    if not isinstance(value, str) or not value:
        raise InputError(f"{value!r} in {place} must be the path of a file, in quotes.")
    if "://" in value or os.path.isabs(os.path.expanduser(value)):
        return value
    return os.path.join(os.path.dirname(str(settings.graph)), value)
