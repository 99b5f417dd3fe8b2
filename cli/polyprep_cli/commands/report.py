"""`polyprep report`."""

from typing import Annotated, Any

import typer

import polyprep
from polyprep.settings.report import ReportSettings
from polyprep_cli.registry import command
from polyprep_cli.terminal import Terminal


@command("report", ReportSettings)
def report(
    terminal: Terminal,
    /,
    run: Annotated[str, typer.Argument(metavar="RUN", help="The folder that training wrote.")],
    **options: Any,
) -> None:
    """Write a run's curves, filters and results as one HTML page."""
    result = polyprep.report(run, **options)
    terminal.line(f"Wrote {result.out}")
    terminal.result(result)
