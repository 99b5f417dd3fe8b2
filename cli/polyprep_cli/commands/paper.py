"""`polyprep reproduce classification|regression`."""

from typing import TYPE_CHECKING, Any

import typer

import polyprep
from polyprep.settings.reproduce import ClassificationSettings, RegressionSettings
from polyprep_cli.registry import app, command
from polyprep_cli.terminal import Terminal

if TYPE_CHECKING:
    from polyprep.paper.fullgraph.published import Estimate

reproduce = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(reproduce, name="reproduce", help="Repeat a published experiment.")


@command(
    ClassificationSettings,
    reproduce,
    common="datasets models runs out",
    example="polyprep reproduce classification --datasets chameleon --runs 5",
)
def classification(terminal: Terminal, /, **options: Any) -> None:
    """Node classification, beside the published figures. Finished runs are kept."""
    result = polyprep.reproduce_classification(progress=terminal.progress, **options)
    verdicts = {True: "yes", False: "no", None: "-"}
    rows = [
        (
            c.dataset,
            c.model,
            len(c.tests),
            _shown(c.measured),
            _shown(c.published),
            verdicts[c.reached],
        )
        for c in result.comparisons
    ]
    terminal.table(("data set", "model", "runs", "measured", "published", "reached"), rows)
    terminal.line("Test scores in per cent, with 95% bootstrap intervals.")
    terminal.line("Reached: at most 1.5 points short, or the intervals overlap.")
    terminal.result(result)


@command(
    RegressionSettings,
    reproduce,
    common="out",
    example="polyprep reproduce regression",
)
def regression(terminal: Terminal, /, **options: Any) -> None:
    """Learn known image filters in five bases, and draw the convergence curves."""
    result = polyprep.reproduce_regression(progress=terminal.progress, **options)
    rows = [
        (
            name,
            f"{mse:.4f} ± {result.deviation[name]:.4f}",
            _shown(result.published.get(name), 1, 4),
            f"{result.steps[name]:.0f}",
        )
        for name, mse in result.mse.items()
    ]
    best = f"{result.closed_form_mse:.4f} ± {result.closed_form_deviation:.4f}"
    rows.append(("closed form", best, "-", "0"))
    terminal.table(("basis", "measured MSE", "published MSE", "steps"), rows)
    terminal.line(f"Means and standard deviations of {result.samples} samples.")
    terminal.line(f"Curves: {result.plot}")
    terminal.result(result)


def _shown(figure: "Estimate | None", scale: int = 100, digits: int = 2) -> str:
    numbers = () if figure is None else (figure.mean, figure.margin)
    return " ± ".join(f"{n * scale:.{digits}f}" for n in numbers if n is not None) or "-"
