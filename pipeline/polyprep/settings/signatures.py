"""The settings of a command, as the keywords of its public function."""

import inspect
from dataclasses import Field, fields
from typing import Any, Literal, get_args, get_origin

from polyprep.settings.base import SECTIONS, alias_name, kinds

_PATH_METAVARS = "DIR", "FILE", "FILE.toml", "PATH", "RUN"


def settings_of(function_name: str) -> list[Field[Any]]:
    """The settings that the function takes as `**options`, which are its config table's."""
    settings = SECTIONS.get(function_name.replace("_", "-"))
    return [] if settings is None else sorted(fields(settings), key=lambda setting: setting.name)


def keyword_type(setting: Field[Any]) -> str:
    """The annotation of a setting as a keyword. None always stands for "not given"."""
    names = [
        f"Literal[{', '.join(map(repr, get_args(kind)))}]"
        if get_origin(kind) is Literal
        else alias_name(kind) or kind.__name__
        for kind in kinds(setting)
    ]
    is_path = names == ["str"] and setting.metadata["metavar"] in _PATH_METAVARS
    return " | ".join([*names, *["os.PathLike[str]"] * is_path, "None"])


def spell_out_options(function: Any) -> None:
    """Show the settings in place of `**options`, each with its help, to `help` and to notebooks."""
    if (settings := settings_of(function.__name__)) and "__signature__" not in vars(function):
        signature = inspect.signature(function)
        own = {n: p for n, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
        keyword = inspect.Parameter.KEYWORD_ONLY
        more = [
            inspect.Parameter(s.name, keyword, default=s.default, annotation=keyword_type(s))
            for s in settings
            if s.name not in own
        ]
        function.__signature__ = signature.replace(parameters=[*own.values(), *more])
        lines = [f"    {s.name}: {s.metadata['help']}" for s in settings if s.name not in own]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Keyword Args:", *lines])
