from typing import Any

import polyprep
from polyprep.settings.train import TrainSettings
from polyprep_cli.registry import command
from polyprep_cli.scores import show_scores
from polyprep_cli.terminal import Terminal


@command("train", TrainSettings)
def train(terminal: Terminal, /, **options: Any) -> None:
    """Train on a store in mini-batches, with any basis.

    The default model grows with the training set. --order 0 is an MLP that ignores the graph.
    """
    show_scores(terminal, polyprep.train(progress=terminal.progress, **options))
