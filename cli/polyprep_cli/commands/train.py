"""train, tune and train-full."""

from typing import TYPE_CHECKING, Any

import polyprep
from polyprep.settings.train import TrainSettings, TuneSettings
from polyprep.settings.train_full import TrainFullSettings
from polyprep_cli.registry import command
from polyprep_cli.terminal import Terminal, score_text

if TYPE_CHECKING:
    from polyprep.runs.records import TrainResult


@command(
    TrainSettings,
    common="store model metric split runs views order out",
    example="""
    polyprep train
    polyprep train --store stores/shop.zarr --model blend --runs 3 --out runs/shop
    """,
)
def train(terminal: Terminal, /, **options: Any) -> None:
    """Train a model on the views of a store.

    The default is an MLP that grows with the training set, and --order 0 makes it ignore the graph.
    --model blend tries MLPs and trees on families of views, and weighs them.
    """
    result = polyprep.train(progress=terminal.progress, **options)
    if result.candidates:
        rows = [
            (c.name, len(c.views), f"{c.valid:#.4g}", f"{c.weight:.2f}") for c in result.candidates
        ]
        terminal.table(["candidate", "views", f"valid {result.metric}", "weight"], rows)
        terminal.line(
            "The weights were fitted on the validation rows, so the blend's validation score is "
            "optimistic. Judge it by its test score."
        )
    _show_scores(terminal, result)


@command(
    TuneSettings,
    common="store model trials metric split out",
    example="""
    polyprep tune --store stores/shop.zarr --trials 40 --out best.toml
    polyprep train --config best.toml
    """,
)
def tune(terminal: Terminal, /, **options: Any) -> None:
    """Search for the best settings of `train`.

    It compares them on validation scores, and writes the best as a config.

    For the MLP it searches basis, order, head, alpha, hidden, the dropouts, and the rates and
    decays. For trees it searches order, tree-learning-rate, leaves, leaf-rows and column-share. Any
    of these that you give is held fixed.
    """
    result = polyprep.tune(progress=terminal.progress, **options)
    terminal.table(["setting", "value"], result.settings.items())
    terminal.line(f"Best validation {result.metric} of {result.trials} trials: {result.valid:.4g}.")
    terminal.line(f"Train with: polyprep train --config {result.config}")
    terminal.result(result)


@command(
    TrainFullSettings,
    common="dataset edges features labels model split runs out",
    example="polyprep train-full --dataset chameleon --model favard --runs 5",
)
def train_full(terminal: Terminal, /, **options: Any) -> None:
    """Train a full-graph GNN on a graph that fits in memory.

    The models are FavardGNN, OptBasisGNN and their baselines. Settings that are left out take their
    published values, where the data set has them.
    """
    _show_scores(terminal, polyprep.train_full(progress=terminal.progress, **options))


def _show_scores(terminal: Terminal, result: "TrainResult") -> None:
    rows: list[tuple[object, ...]] = [
        (run.seed, score_text(run.valid), score_text(run.test), run.epochs or "")
        for run in result.runs
    ]
    if len(rows) > 1:
        rows.append(("mean", score_text(result.valid), score_text(result.test), ""))
    terminal.table(["seed", f"valid {result.metric}", f"test {result.metric}", "epochs"], rows)
    # At 0.5 these two would stand beside the same figures at the run's own threshold.
    hidden = {"accuracy", "f1"} if result.threshold is not None else set()
    shown = {name: x for name, x in result.metrics.items() if name not in hidden - {result.metric}}
    if len(shown) > 1:
        others = [(name, *map(score_text, pair.values())) for name, pair in shown.items()]
        terminal.line("")
        terminal.table(["metric", "valid", "test"], others)
    if result.positive is not None:
        terminal.line(f"The positive class is {result.positive}. {_decision(result.threshold)}")
    terminal.line(f"The run is in {result.run}.")
    terminal.result(result)


def _decision(threshold: float | None) -> str:
    if threshold is None:
        return "No threshold meets the goal on validation: ask --threshold for less."
    return f"Its threshold is {threshold:.4g}, which `predict --threshold auto` uses."
