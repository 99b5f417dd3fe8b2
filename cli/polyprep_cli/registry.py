"""Turns a function and a settings class into a command, with the exit statuses of all commands."""

import inspect
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from polyprep.core.errors import InputError, NeedsFlagsError, PolyprepError
from polyprep.settings.base import Settings
from polyprep_cli.flags import parameters, typed_values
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
StorePath = Annotated[str, typer.Argument(metavar="STORE", help="A store's folder or URL.")]
RunPath = Annotated[str, typer.Argument(metavar="RUN", help="The folder that `train` wrote.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"polyprep {version('polyprep')}")
        raise typer.Exit


_VERSION = typer.Option(
    "--version", help="Show the version.", is_eager=True, callback=_show_version
)


@app.callback()
def _root(version: Annotated[bool, _VERSION] = False) -> None:
    pass


def command(
    settings: type[Settings] | None = None,
    parent: typer.Typer = app,
    *,
    common: str = "",
    example: str,
) -> Callable[[Body], Body]:
    """Register `body(terminal, <its own typer parameters>, **options)` as the command of its name.

    `options` holds `config` and the flags of `settings` that were typed, ready to pass on.
    `--help` shows the `example` first, and then the settings that `common` names.
    """

    def register(body: Body) -> Body:
        def run(json: bool, **given: Any) -> None:
            with _exit_by_outcome(Terminal(as_json=json)) as terminal:
                body(terminal, **typed_values(given, settings))

        _, *own = inspect.signature(body).parameters.values()
        every = [*(p for p in own if p.kind is not p.VAR_KEYWORD), *parameters(settings)]
        run.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in every}
        layout = grouped_help(settings, common.split(), example)
        parent.command(body.__name__.replace("_", "-"), cls=layout, help=inspect.getdoc(body))(run)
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
