"""`polyprep train-full`."""

from typing import Any

import polyprep
from polyprep.settings.train_full import TrainFullSettings
from polyprep_cli.registry import command
from polyprep_cli.scores import show_scores
from polyprep_cli.terminal import Terminal


@command("train-full", TrainFullSettings)
def train_full(terminal: Terminal, /, **options: Any) -> None:
    """Train FavardGNN, OptBasisGNN or a baseline on a graph that fits in memory.

    Settings that are left out take their published values, where the data set has them.
    """
    show_scores(terminal, polyprep.train_full(progress=terminal.progress, **options))
