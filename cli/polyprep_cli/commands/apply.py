"""predict, explain, report and export."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import polyprep
from polyprep.core.errors import InputError
from polyprep.settings.apply import ExplainSettings, PredictSettings, ReportSettings
from polyprep.settings.export import ExportSettings
from polyprep_cli.registry import RunPath, StorePath, command
from polyprep_cli.terminal import Terminal, score_text

if TYPE_CHECKING:
    from polyprep.apply.prediction.evaluation import Evaluation

_NAME_THE_FILE = "Name the file to write, as --out FILE.csv or --out FILE.parquet."


@command(
    PredictSettings,
    common="out store nodes threshold labels",
    example="""
    polyprep predict runs/shop --out scores.csv
    polyprep predict runs/shop --store next-week.zarr --threshold auto --out flags.csv
    polyprep predict runs/shop --store next-week.zarr --labels outcomes.csv
    """,
)
def predict(terminal: Terminal, /, run: RunPath, **options: Any) -> None:
    """Write a run's predictions, with your own ids and labels.

    --store scores another graph with the same columns. --nodes all also scores the nodes that the
    store did not keep.
    """
    config = options.pop("config", None)
    settings = PredictSettings.load(config, **options)
    if settings.out is None and settings.labels is None:
        raise InputError(_NAME_THE_FILE)
    result = polyprep.predict(run, config=config, progress=terminal.progress, **options)
    summary: dict[str, object] = {"out": result.out, "rows": result.rows, "columns": result.columns}
    if result.out is not None:
        terminal.line(f"Wrote {result.rows:,} predictions to {result.out}.")
    if result.evaluation is not None:
        _show_evaluation(terminal, result.evaluation)
        summary["evaluation"] = asdict(result.evaluation)
    terminal.result(summary)


def _show_evaluation(terminal: Terminal, found: "Evaluation") -> None:
    if found.by_date:
        rows = [(each.date, f"{each.rows:,}", score_text(each.score)) for each in found.by_date]
        terminal.table(["date", "rows", found.metric], rows)
        terminal.line("")
    if found.rows:
        figures = [(name, score_text(value)) for name, value in found.metrics.items()]
        terminal.table(["metric", f"on {found.rows:,} rows"], figures)
    if found.seen_rows:
        terminal.line(
            f"The run trained or validated on {found.seen_rows:,} of the labelled rows, so they "
            f"are scored apart: {found.metric} {score_text(found.seen_score)}."
        )


@command(
    ExplainSettings,
    common="nodes out top label",
    example="polyprep explain runs/shop --nodes ids.csv --top 5 --out why.csv",
)
def explain(terminal: Terminal, /, run: RunPath, **options: Any) -> None:
    """Write what moved each node's score most.

    A node's contributions add up to its score less a baseline.
    """
    config = options.pop("config", None)
    if ExplainSettings.load(config, **options).out is None:
        raise InputError(_NAME_THE_FILE)
    result = polyprep.explain(run, config=config, progress=terminal.progress, **options)
    terminal.line(f"Wrote {result.rows:,} contributions to {result.out}.")
    terminal.result({"out": result.out, "rows": result.rows, "columns": result.columns})


@command(ReportSettings, common="out store baseline", example="polyprep report runs/shop")
def report(terminal: Terminal, /, run: RunPath, **options: Any) -> None:
    """Write a run's results as one HTML page."""
    result = polyprep.report(run, progress=terminal.progress, **options)
    terminal.line(f"Wrote {result.out}")
    terminal.result(result)


@command(
    ExportSettings,
    common="out flat with_labels nodes views",
    example="""
    polyprep export stores/shop.zarr --flat --with-labels --out table.parquet
    polyprep export stores/cora.zarr --basis monomial --order 3 --out sign.npy
    """,
)
def export(terminal: Terminal, /, store: StorePath, **options: Any) -> None:
    """Write a store's values to Parquet, CSV, npy or Zarr.

    --flat --with-labels gives a plain table for models of your own.
    """
    result = polyprep.export(store, progress=terminal.progress, **options)
    terminal.line(f"Wrote {result.contents}: {' × '.join(f'{size:,}' for size in result.shape)}.")
    if result.fitting_error is not None:
        terminal.line(f"The polynomial is within {result.fitting_error:.2g} of the response.")
    for file in result.files:
        terminal.line(file)
    terminal.result(result)
