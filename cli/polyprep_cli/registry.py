"""Turns a function and a settings class into a command, with the exit statuses of all commands."""

import inspect
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import Field, fields
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from polyprep.core.errors import InputError, NeedsFlagsError, PolyprepError
from polyprep.settings.base import Settings, alias_name, flag_name, kinds
from polyprep.settings.inputs import PER_FILE, joined_per_file
from polyprep_cli.help import grouped_help
from polyprep_cli.terminal import Terminal

app = typer.Typer(
    help="Precompute polynomial graph bases for graphs larger than memory, and train on them.",
    epilog="Start with `polyprep demo`. Each command's --help has an example.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Body = Callable[..., None]
_TABLES = "edges", "features", "labels", "splits"


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            help="Show the version.",
            is_eager=True,
            callback=lambda wanted: _show_version() if wanted else None,
        ),
    ] = False,
) -> None:
    pass


def _show_version() -> None:
    from importlib.metadata import version

    typer.echo(f"polyprep {version('polyprep')}")
    raise typer.Exit


def command(
    name: str,
    settings: type[Settings] | None = None,
    parent: typer.Typer = app,
    *,
    common: str = "",
    example: str = "",
) -> Callable[[Body], Body]:
    """Register `body(terminal, <its own typer parameters>, **options)` as a command.

    `options` holds `config` and the flags of `settings` that were typed, ready to pass on.
    `--help` shows the `example` first, and then the settings that `common` names.
    """

    def register(body: Body) -> Body:
        def run(json: bool, **given: Any) -> None:
            with _exit_by_outcome(Terminal(as_json=json)) as terminal:
                body(terminal, **_typed(given, settings))

        _, *own = inspect.signature(body).parameters.values()
        parameters = [p for p in own if p.kind is not p.VAR_KEYWORD]
        if settings is not None:
            parameters += [_flag(s) for s in fields(settings) if s.metadata["flag"]]
            about = typer.Option(
                None, "--config", metavar="FILE", help="Read any of these flags from a TOML file."
            )
            parameters.append(_keyword("config", list[str] | None, about))
        about = typer.Option(False, "--json", help="Print the result as one JSON object.")
        parameters.append(_keyword("json", bool, about))
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        layout = grouped_help(settings, common.split(), example)
        parent.command(name, cls=layout, help=inspect.getdoc(body))(run)
        return body

    return register


@contextmanager
def _exit_by_outcome(terminal: Terminal) -> Iterator[Terminal]:
    try:
        with terminal:
            yield terminal
    except (PolyprepError, OSError) as error:
        terminal.note(f"Error: {error}", style="red")
        if isinstance(error, NeedsFlagsError):
            terminal.note(f"Run:\n  {command_with(sys.argv[1:], error.flags)}")
        wrong_path = FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError
        raise typer.Exit(2 if isinstance(error, (InputError, *wrong_path)) else 1) from None


def command_with(arguments: list[str], flags: dict[str, str]) -> str:
    """The command that was typed as `arguments`, with `flags` added or put in place of its own."""
    words, rest = ["polyprep"], iter(arguments)
    for word in rest:
        if word in flags:
            next(rest, None)
        elif word.partition("=")[0] not in flags:
            words.append(word)
    return shlex.join([*words, *(word for pair in flags.items() for word in pair)])


def _typed(given: dict[str, Any], settings: type[Settings] | None) -> dict[str, Any]:
    """The flags that were typed. Repeats of a list are joined, and those of an input refused."""
    typed = {name: value for name, value in given.items() if value not in (None, [])}
    if "config" in typed:
        typed["config"] = _only_input("config", typed["config"])
    for setting in fields(settings) if settings is not None else ():
        name = setting.name
        if name in typed and _is_list(setting):
            typed[name] = ",".join(dict.fromkeys(typed[name]))
        elif name in typed and name in PER_FILE:
            typed[name] = joined_per_file(typed[name])
        elif name in typed and _is_input(setting):
            # A word such as the "all" of --nodes is no input, so a later value may replace it.
            *earlier, last = typed[name]
            words = setting.metadata["metavar"].split("|")
            typed[name] = _only_input(name, [*(v for v in earlier if v not in words), last])
    return typed


def _only_input(name: str, values: list[str]) -> str:
    if len(set(values)) > 1:
        several = " To read several tables as one, give their folder or a wildcard in quotes."
        raise InputError(
            f"{flag_name(name)} is given {len(values)} times ({', '.join(values)}), and "
            f"takes one.{several if name in _TABLES else ''}"
        )
    return values[0]


def _is_list(setting: Field[Any]) -> bool:
    return alias_name(kinds(setting)[0]) in ("Names", "Values")


def _is_input(setting: Field[Any]) -> bool:
    is_file = "FILE" in (setting.metadata["metavar"] or "") and setting.name != "out"
    return is_file or setting.name == "dataset"


def _flag(setting: Field[Any]) -> inspect.Parameter:
    """The settings class validates the value, so the flag only parses numbers."""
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
        parsed = list[str]
    flag = typer.Option(None, name, help=about, metavar=metavar, show_default=False)
    return _keyword(setting.name, parsed | None, flag)


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=default, annotation=annotation)
