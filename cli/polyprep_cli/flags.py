"""From settings to typer's flags, and from what was typed back to settings."""

import inspect
from dataclasses import Field
from typing import Any, Literal, get_args, get_origin

import typer

from polyprep.core.errors import InputError
from polyprep.settings.base import Settings, alias_name, flag_name, kinds
from polyprep.settings.inputs import PART_SETTINGS, PER_FILE, joined_per_file

_CONFIG = typer.Option(
    None, "--config", metavar="FILE", help="Read any of these flags from a TOML file."
)
_JSON = typer.Option(False, "--json", help="Print the result as one JSON object.")


def parameters(settings: type[Settings] | None) -> list[inspect.Parameter]:
    """A command's flags, as the keywords that typer looks for in a function's signature."""
    json = _keyword("json", bool, _JSON)
    if settings is None:
        return [json]
    return [*map(_flag, settings.flags()), _keyword("config", list[str] | None, _CONFIG), json]


def typed_values(given: dict[str, Any], settings: type[Settings] | None) -> dict[str, Any]:
    """The flags that were typed. Repeats of a list are joined, and those of an input refused."""
    typed = {name: value for name, value in given.items() if value not in (None, [])}
    if "config" in typed:
        typed["config"] = _only_input("config", typed["config"])
    for setting in settings.flags() if settings else ():
        if isinstance(repeats := typed.get(setting.name), list):
            typed[setting.name] = _one_value(setting, repeats)
    return typed


def _flag(setting: Field[Any]) -> inspect.Parameter:
    """The settings class checks the value, so the flag only parses numbers."""
    kind, name = kinds(setting)[0], flag_name(setting.name)
    metavar, about = setting.metadata["metavar"], setting.metadata["help"]
    if get_origin(kind) is Literal:
        metavar = "|".join(get_args(kind))
    if kind is bool:
        name = f"{name}/--no-{name[2:]}"
    elif setting.default is not None:
        about += f" Default: {setting.default}."
    metavar = metavar or {int: "N", float: "X"}.get(kind)
    parsed: Any = kind if kind in (bool, int, float) else str
    if _is_list(setting) or _is_input(setting) or setting.name in PER_FILE:
        parsed = list[str]  # so that `typed_values` sees every repeat
    flag = typer.Option(None, name, help=about, metavar=metavar, show_default=False)
    return _keyword(setting.name, parsed | None, flag)


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=default, annotation=annotation)


def _one_value(setting: Field[Any], repeats: list[str]) -> str:
    if _is_list(setting):
        return ",".join(dict.fromkeys(repeats))
    if setting.name in PER_FILE:
        return joined_per_file(repeats)
    # A word such as the "all" of --nodes is no input, so a later value may replace it.
    *earlier, last = repeats
    words = setting.metadata["metavar"].split("|")
    return _only_input(setting.name, [*(value for value in earlier if value not in words), last])


def _only_input(name: str, values: list[str]) -> str:
    if len(set(values)) > 1:
        several = " To read several tables as one, give their folder or a wildcard in quotes."
        raise InputError(
            f"{flag_name(name)} is given {len(values)} times ({', '.join(values)}), and "
            f"takes one.{several if name in PART_SETTINGS else ''}"
        )
    return values[0]


def _is_list(setting: Field[Any]) -> bool:
    return alias_name(kinds(setting)[0]) in ("Names", "ValueList")


def _is_input(setting: Field[Any]) -> bool:
    is_file = "FILE" in (setting.metadata["metavar"] or "") and setting.name != "out"
    return is_file or setting.name == "dataset"
