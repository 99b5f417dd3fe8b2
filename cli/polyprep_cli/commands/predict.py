from typing import Annotated, Any

import typer

import polyprep
from polyprep.core.errors import InputError
from polyprep.settings.predict import PredictSettings
from polyprep_cli.registry import command
from polyprep_cli.terminal import Terminal


@command("predict", PredictSettings)
def predict(
    terminal: Terminal,
    /,
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run folder of `polyprep train`.")],
    **options: Any,
) -> None:
    """Write a run's predictions, with your own ids and labels.

    --store scores another graph with the same columns. --nodes all also scores the nodes that the
    store did not keep.
    """
    config = options.pop("config", None)
    if PredictSettings.load(config, **options).out is None:
        raise InputError("Name the file to write, as --out FILE.csv or --out FILE.parquet.")
    result = polyprep.predict(run, config=config, progress=terminal.progress, **options)
    terminal.line(f"Wrote {result.rows:,} predictions to {result.out}.")
    terminal.result({"out": result.out, "rows": result.rows, "columns": result.columns})
