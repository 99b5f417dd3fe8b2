"""`demo`: the main job on a small generated graph, beside a model that ignores the graph."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from polyprep.core.events import Notice, Progress, quiet
from polyprep.engine.precompute import precompute

_GRAPH = "generated:nodes=20000,channels=16,classes=8"
_ORDER, _EPOCHS = 4, 15


@dataclass(frozen=True)
class DemoResult:
    """The test accuracies of `demo`."""

    dataset: str
    order: int
    with_graph: float | None
    without_graph: float | None


def demo(*, progress: Progress = quiet) -> DemoResult:
    """Precompute and train on a small generated graph, with and without its edges.

    It needs no network, and leaves no files.

    Args:
        progress: Called with each progress event and warning.

    Example:
        >>> result = polyprep.demo()
        >>> result.with_graph > result.without_graph
        True
    """
    with tempfile.TemporaryDirectory() as folder:
        store = precompute(dataset=_GRAPH, order=_ORDER, store=Path(folder, "s"), progress=progress)
        from polyprep.models.train import train

        def accuracy(order: int, name: str) -> float | None:
            progress(Notice(f"Training {name}."))
            out = Path(folder, f"order-{order}")
            return train(store=store, order=order, epochs=_EPOCHS, out=out, progress=progress).test

        without_graph = accuracy(0, "a graph-free MLP")
        return DemoResult(_GRAPH, _ORDER, accuracy(_ORDER, "on OptBasis"), without_graph)
