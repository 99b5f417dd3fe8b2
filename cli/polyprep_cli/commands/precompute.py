"""precompute."""

from typing import Any

import polyprep
from polyprep.settings.precompute import PrecomputeSettings
from polyprep_cli.registry import command
from polyprep_cli.terminal import Terminal


@command("precompute", PrecomputeSettings)
def precompute(terminal: Terminal, /, **options: Any) -> None:
    """Compute a graph's basis vectors into a store. Run it again to resume."""
    result = polyprep.precompute(progress=terminal.progress, **options)
    for note in result.notes:
        terminal.line(note)
    terminal.line(
        f"The {result.edges:,} input edges are symmetrised, without repeats or their own self "
        f"loops: {'at most ' if result.dry_run else ''}{result.entries:,} entries on "
        f"{result.nodes:,} nodes."
    )
    terminal.table(
        ("stage", "units", "reused", "seconds"),
        [(s.name, s.units, s.reused, f"{s.seconds:.1f}") for s in result.stages],
    )
    shape = f"{result.rows:,} rows x {result.order + 1} vectors x {result.channels:,} channels"
    if result.dry_run:
        terminal.line(f"Dry run: {result.store} would hold {shape}.")
    else:
        terminal.line(f"{result.store} holds {shape}. That took {result.seconds:.1f} s.")
    terminal.result(result)
