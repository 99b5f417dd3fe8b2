"""precompute."""

import re
from typing import TYPE_CHECKING, Any

import polyprep
from polyprep.settings.precompute import PrecomputeSettings
from polyprep_cli.registry import command
from polyprep_cli.terminal import Terminal

if TYPE_CHECKING:
    from polyprep.engine.results import PrecomputeResult

_MOST_NAMED = 6
_LONG_SECONDS = 20  # after a shorter job, nobody asks where the time went


@command(
    PrecomputeSettings,
    common="dataset edges features labels splits time_column signals order like store memory",
    example="""
    polyprep precompute --dataset cora
    polyprep precompute --edges edges.csv --features nodes.csv --labels nodes.csv
    """,
)
def precompute(terminal: Terminal, /, **options: Any) -> None:
    """Compute views of a graph into a store. Run it again to resume, or to add views."""
    result = polyprep.precompute(progress=terminal.progress, **options)
    for note in result.notes:
        terminal.line(note)
    terminal.line(_edges_line(result))
    if result.dry_run or result.seconds > _LONG_SECONDS or any(s.reused for s in result.stages):
        terminal.table(("stage", "units", "reused", "seconds"), _stage_rows(result))
    shape = f"{result.rows:,} rows x {result.order + 1} vectors x {result.channels:,} channels"
    if len(result.views) > 1:
        named = ", ".join(result.views[:_MOST_NAMED]) + ", ..." * (len(result.views) > _MOST_NAMED)
        shape = f"{len(result.views)} views of {result.rows:,} rows ({named})"
    if result.dry_run:
        terminal.line(f"Dry run: {result.store} would hold {shape}.")
    else:
        terminal.line(f"{result.store} holds {shape}. That took {result.seconds:.1f} s.")
    terminal.result(result)


def _edges_line(result: "PrecomputeResult") -> str:
    edges = f"The {result.edges:,} input edges"
    if len(result.relations) > 1:
        edges += f" ({', '.join(f'{name} {count:,}' for name, count in result.relations.items())})"
    if not result.entries:
        return f"{edges} are events of {result.nodes:,} nodes."
    if result.directed:
        return (
            f"{edges} join {result.nodes:,} nodes, without repeats or their own self loops. Paths "
            "follow their direction, and the spectral view does not."
        )
    return (
        f"{edges} are symmetrised, without repeats or their own self loops: "
        f"{'at most ' if result.dry_run else ''}{result.entries:,} entries on "
        f"{result.nodes:,} nodes."
    )


def _stage_rows(result: "PrecomputeResult") -> list[tuple[str, int, int, str]]:
    """The views of one signal share a row, and so do all tables of events."""
    totals: dict[str, tuple[int, int, float]] = {}
    for stage in result.stages:
        kind, _, view = stage.name.partition(":")
        name = f"views: {re.split('[/:@]', view)[0]}" if kind == "view" else stage.name
        name = kind if kind == "events" else name
        units, reused, seconds = totals.get(name, (0, 0, 0.0))
        totals[name] = units + stage.units, reused + stage.reused, seconds + stage.seconds
    return [(name, units, reused, f"{s:.1f}") for name, (units, reused, s) in totals.items()]
