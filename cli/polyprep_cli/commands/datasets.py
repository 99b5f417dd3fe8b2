"""`polyprep datasets`."""

from dataclasses import asdict
from typing import Any

import polyprep
from polyprep.settings.datasets import DatasetsSettings
from polyprep_cli.registry import command
from polyprep_cli.terminal import Terminal


@command("datasets", DatasetsSettings)
def datasets(terminal: Terminal, /, **options: Any) -> None:
    """List the named data sets, their sizes, and which are on disk."""
    listings = polyprep.datasets(**options)
    terminal.table(
        ["name", "family", "nodes", "edges", "channels", "on disk"],
        [
            [d.name, d.family, f"{d.nodes:,}", f"{d.edges:,}", f"{d.channels:,}", _state(d)]
            for d in listings
        ],
    )
    terminal.result({"datasets": [asdict(listing) for listing in listings]})


def _state(listing: Any) -> str:
    if listing.on_disk:
        return "yes"
    return "no" if listing.downloads else "no: fetch by hand"
