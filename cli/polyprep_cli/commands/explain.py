"""`polyprep explain`."""

from typing import Annotated, Any

import typer

import polyprep
from polyprep.core.errors import InputError
from polyprep.settings.predict import ExplainSettings
from polyprep_cli.registry import command
from polyprep_cli.terminal import Terminal


@command("explain", ExplainSettings)
def explain(
    terminal: Terminal,
    /,
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run folder of `polyprep train`.")],
    **options: Any,
) -> None:
    """Write the columns, hops and views that moved each node's score most.

    A node's contributions add up to its score less a baseline.
    """
    config = options.pop("config", None)
    if ExplainSettings.load(config, **options).out is None:
        raise InputError("Name the file to write, as --out FILE.csv or --out FILE.parquet.")
    result = polyprep.explain(run, config=config, progress=terminal.progress, **options)
    terminal.line(f"Wrote {result.rows:,} contributions to {result.out}.")
    terminal.result({"out": result.out, "rows": result.rows, "columns": result.columns})
