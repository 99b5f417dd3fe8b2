"""The layout of `--help`: an example, the common flags, and then the others in groups."""

import inspect
from typing import Any

from typer.core import TyperCommand

from polyprep.settings.base import Settings

_COMMON, _OTHER, _GENERAL = "Common options", "More options", "General"
_LAST = "Reading tables", "Resources", _GENERAL
_FLAG_WIDTH = 26


def grouped_help(settings: type[Settings] | None, common: list[str], example: str) -> type[Any]:
    """A typer command class. Each flag goes under the `heading` of the class that declares it."""
    headings = dict.fromkeys(common, _COMMON)
    for group in settings.__mro__ if settings else ():
        for name in inspect.get_annotations(group):
            headings.setdefault(name, vars(group).get("heading", _OTHER))
    place = {name: number for number, name in enumerate(headings)}

    class Command(TyperCommand):
        def format_options(self, ctx: Any, formatter: Any) -> None:
            with formatter.section("Example"):
                for line in inspect.cleandoc(example).splitlines():
                    formatter.write(f"  {line}\n")
            rows: dict[str, list[tuple[str, str]]] = {"Arguments": []}
            for each in sorted(self.get_params(ctx), key=lambda p: place.get(p.name, len(place))):
                flag, about = each.get_help_record(ctx) or ("", "")
                is_argument = each.param_type_name == "argument"
                heading = "Arguments" if is_argument else headings.get(each.name, _GENERAL)
                if each.secondary_opts:  # of --x and --no-x, the one that changes the default
                    flag = each.secondary_opts[0] if getattr(settings, each.name) else each.opts[0]
                rows.setdefault(heading, []).append((flag, about))
            for heading in [*(name for name in rows if name not in _LAST), *_LAST]:
                if rows.get(heading):
                    with formatter.section(heading):
                        formatter.write_dl(rows[heading], col_max=_FLAG_WIDTH)

    return Command
