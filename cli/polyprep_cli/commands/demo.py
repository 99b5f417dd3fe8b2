"""demo."""

import polyprep
from polyprep_cli.registry import command
from polyprep_cli.terminal import Terminal


@command("demo")
def demo(terminal: Terminal, /) -> None:
    """Precompute and train on a small generated graph, offline."""
    result = polyprep.demo(progress=terminal.progress)
    terminal.line(f"On the generated graph {result.dataset}:")
    terminal.table(
        ("model", "test accuracy"),
        [
            ("graph-free MLP", f"{result.without_graph:.1%}"),
            (f"OptBasis, order {result.order}", f"{result.with_graph:.1%}"),
        ],
    )
    terminal.line("Next: polyprep precompute --dataset cora, then polyprep train")
    terminal.result(result)
