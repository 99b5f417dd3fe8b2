"""Turns a function and a settings class into a command, with the exit statuses of all commands."""

import atexit
import gc
import inspect
from collections.abc import Callable
from dataclasses import Field, fields
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from polyprep.errors import InputError, PolyprepError
from polyprep.settings.base import Settings, flag_name, kinds
from polyprep_cli.terminal import Terminal

app = typer.Typer(
    help="Precompute polynomial graph bases for graphs larger than memory, and train on them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Body = Callable[..., None]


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
    name: str, settings: type[Settings] | None = None, parent: typer.Typer = app
) -> Callable[[Body], Body]:
    """Register `body(terminal, <its own typer parameters>, **options)` as a command.

    `options` holds `config` and the flags of `settings` that were typed, ready to pass on.
    """

    def register(body: Body) -> Body:
        def run(json: bool, **given: Any) -> None:
            typed = {key: value for key, value in given.items() if value is not None}
            _exit_by_outcome(body, Terminal(as_json=json), typed)

        _, *own = inspect.signature(body).parameters.values()
        parameters = [p for p in own if p.kind is not p.VAR_KEYWORD]
        if settings is not None:
            parameters += [_flag(s) for s in _in_help_order(settings) if s.metadata["flag"]]
            about = typer.Option(None, "--config", metavar="FILE", help="Settings, as TOML.")
            parameters.append(_keyword("config", str | None, about))
        about = typer.Option(False, "--json", help="Print the result as one JSON object.")
        parameters.append(_keyword("json", bool, about))
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        parent.command(name, help=inspect.getdoc(body))(run)
        return body

    return register


def _exit_by_outcome(body: Body, terminal: Terminal, arguments: dict[str, Any]) -> None:
    # Importing Dask, numba or torch makes many objects that stay, and that the collector would
    # search again and again, and once more at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        with terminal:
            body(terminal, **arguments)
    except KeyboardInterrupt:
        terminal.note("Interrupted. Run the same command to carry on.")
        raise typer.Exit(130) from None
    except (PolyprepError, OSError) as error:
        terminal.note(f"Error: {error}", style="red")
        wrong_path = FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError
        raise typer.Exit(2 if isinstance(error, (InputError, *wrong_path)) else 1) from None


def _in_help_order(settings: type[Settings]) -> list[Field[Any]]:
    """What to read, then the command's own settings, then the machine's resources."""
    from polyprep.settings.resources import Resources

    first = ["dataset", "data_dir", "edges", "features", "labels", "splits", "store"]
    last = {setting.name for setting in fields(Resources)}

    def rank(setting: Field[Any]) -> tuple[bool, int]:
        name = setting.name
        return name in last, first.index(name) if name in first else len(first)

    return sorted(fields(settings), key=rank)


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
    parsed = kind if kind in (bool, int, float) else str
    flag = typer.Option(None, name, help=about, metavar=metavar, show_default=False)
    return _keyword(setting.name, parsed | None, flag)


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=default, annotation=annotation)
