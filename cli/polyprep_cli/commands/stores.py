"""status, verify and clean."""

import typer

import polyprep
from polyprep.core.sizes import format_size
from polyprep_cli.registry import StorePath, command
from polyprep_cli.terminal import Terminal

_PROBLEMS_SHOWN = 20
_STATES = {
    "complete": "is complete.",
    "running": "is being written.",
    "interrupted": "is not finished. Run the same precompute command to carry on.",
    "damaged": "is damaged. Run the precompute command that made it, to redo what is missing.",
    "empty": "holds nothing yet.",
}


@command(example="polyprep status stores/cora.zarr")
def status(terminal: Terminal, /, store: StorePath) -> None:
    """Show what a store holds, and what is left to do."""
    found = polyprep.status(store)
    terminal.line(f"{found.store} {_STATES[found.state]}")
    if found.holder:
        terminal.line(f"It is held by {found.holder}.")
    if found.readable and found.state in ("running", "interrupted"):
        terminal.line("Its earlier contents stay readable until the new ones are complete.")
    if found.cleaned:
        terminal.line("Its graph and features have been cleaned.")
    if found.stages:
        held = f"{found.basis}, order {found.order}, {found.channels:,} channels"
        if found.views != ("features",):
            held = f"{len(found.views):,} view{'s' * (len(found.views) > 1)}"
        terminal.line(f"{held}: {found.rows:,} rows, on a graph of {found.nodes:,} nodes.")
        terminal.table(
            ("stage", "done", "units", "size"),
            [(s.name, s.done, s.units, format_size(s.bytes)) for s in found.stages],
        )
    terminal.result(found)


@command(example="polyprep verify stores/cora.zarr")
def verify(terminal: Terminal, /, store: StorePath) -> None:
    """Check a store's files and mathematics.

    It exits with 1 if anything is wrong.
    """
    result = polyprep.verify(store, progress=terminal.progress)
    terminal.table(
        ("check", "ran", "detail"),
        [(check.name, "yes" if check.ran else "no", check.detail) for check in result.checks],
    )
    for problem in result.problems[:_PROBLEMS_SHOWN]:
        terminal.line(f"{problem.stage}, unit {problem.unit}: {problem.detail}")
    if result.ok:
        terminal.line(f"{result.store} passes.")
    else:
        way_out = "Run the precompute command that made it: it redoes only the damaged units."
        if not result.marked:
            way_out = "It is read-only, so verify a writable copy to have it repaired."
        terminal.line(f"{result.store} is damaged. Problems: {len(result.problems):,}. {way_out}")
    terminal.result(result)
    if not result.ok:
        raise typer.Exit(1)


@command(example="polyprep clean stores/cora.zarr")
def clean(terminal: Terminal, /, store: StorePath) -> None:
    """Delete a finished store's graph and features. It still trains."""
    result = polyprep.clean(store)
    terminal.line(
        f"Freed {format_size(result.freed_bytes)}; {result.store} now takes "
        f"{format_size(result.remaining_bytes)}."
    )
    terminal.line(
        "Training, export and predicting its stored rows still work. Predicting other nodes and "
        "verify's recurrence check do not, and another --order must read the inputs again. "
        "The same precompute command with --overwrite brings the graph and features back."
    )
    terminal.result(result)
