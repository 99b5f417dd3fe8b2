"""datasets and demo."""

from dataclasses import asdict
from typing import Any

import polyprep
from polyprep.settings.inputs import DatasetsSettings
from polyprep_cli.registry import command
from polyprep_cli.terminal import Terminal


@command(DatasetsSettings, common="data_dir", example="polyprep datasets --data-dir data")
def datasets(terminal: Terminal, /, **options: Any) -> None:
    """List the named data sets and their sizes."""
    listings = polyprep.datasets(**options)
    rows = []
    for each in listings:
        sizes = (f"{size:,}" for size in (each.nodes, each.edges, each.channels))
        on_disk = "yes" if each.on_disk else "no" if each.downloads else "no: fetch by hand"
        rows.append([each.name, each.family, *sizes, on_disk])
    terminal.table(["name", "family", "nodes", "edges", "channels", "on disk"], rows)
    terminal.result({"datasets": [asdict(listing) for listing in listings]})


@command(example="polyprep demo")
def demo(terminal: Terminal, /) -> None:
    """Precompute and train on a small graph, offline."""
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
