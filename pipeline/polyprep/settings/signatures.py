"""The settings of a command, as the keywords of its public function."""

import inspect
from dataclasses import Field, fields
from typing import Any, Literal, get_args, get_origin

from polyprep.settings.base import SECTIONS, kinds

_PATH_METAVARS = "DIR", "FILE", "PATH", "RUN"


def settings_of(function_name: str) -> list[Field[Any]]:
    """The settings that the function takes as `**options`, which are its config table's."""
    settings = SECTIONS.get(function_name.replace("_", "-"))
    return [] if settings is None else sorted(fields(settings), key=lambda setting: setting.name)


def keyword_type(setting: Field[Any]) -> str:
    """The annotation of a setting as a keyword. None always stands for "not given"."""
    names = [
        f"Literal[{', '.join(map(repr, get_args(kind)))}]"
        if get_origin(kind) is Literal
        else kind.__name__
        for kind in kinds(setting)
    ]
    if "object" in names:
        return "object"
    paths = ["os.PathLike[str]"] if setting.metadata["metavar"] in _PATH_METAVARS else []
    return " | ".join([*names, *paths, "None"])


def spell_out_options(function: Any) -> None:
    """Show the settings in place of `**options`, to `help` and to notebooks."""
    if settings := settings_of(function.__name__):
        signature = inspect.signature(function)
        own = {n: p for n, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
        keyword = inspect.Parameter.KEYWORD_ONLY
        more = [
            inspect.Parameter(s.name, keyword, default=s.default, annotation=keyword_type(s))
            for s in settings
            if s.name not in own
        ]
        function.__signature__ = signature.replace(parameters=[*own.values(), *more])
