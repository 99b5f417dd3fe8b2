"""The settings of `export`."""

from dataclasses import dataclass
from typing import Literal

from polyprep.core.limits import MAX_ORDER
from polyprep.settings.base import Data, Names, Numbers, Response, option
from polyprep.settings.inputs import TableSettings
from polyprep.settings.names import BasisName


@dataclass(frozen=True, kw_only=True)
class ExportSettings(TableSettings):
    section = "export"
    heading = "What to write"

    out: str | None = option(None, "What to write: .npy, .parquet, .zarr or .csv.", metavar="FILE")
    flat: bool = option(
        False,
        "A table for your own models: every view, with a column for each value, as amount_hop2.",
    )
    with_labels: bool = option(False, "Add each node's label, and its split.")
    nodes: Data | None = option(
        None,
        "The nodes that a file lists, or the labelled ones. Default: the stored rows.",
        metavar="FILE|labeled",
    )
    views: Names | None = option(
        None,
        "The views to write; * matches anything. Default: the first, or with --flat all.",
        metavar="PATTERNS",
    )
    basis: BasisName | None = option(
        None, "Write this basis's terms. Default: the stored one, or with --flat monomial."
    )
    filter: Literal["sgc", "ppr", "heat"] | None = option(
        None, "Write the features after a fixed filter."
    )
    response: Response | None = option(
        None, "Write the features after the filter h(λ).", flag=False
    )
    run: str | None = option(None, "Write the features after this run's filter.", metavar="RUN")
    hidden_layer: bool = option(
        False, "Write the last hidden layer of --run, to use as --features."
    )
    order: int | None = option(
        None, "The highest degree. Default: the store's.", minimum=0, maximum=MAX_ORDER
    )
    seed: int | None = option(None, "The run's seed to use. Default: its best on validation.")
    teleport: float | None = option(
        None, "The restart probability of ppr. Default: 0.1.", minimum=0, maximum=1
    )
    time: float | None = option(None, "The t of heat's exp(-tλ). Default: 1.", minimum=0)
    a: float | None = option(None, "Jacobi's a. Default: 1.")
    b: float | None = option(None, "Jacobi's b. Default: 1.")
    gamma: Numbers | None = option(None, "Favard's γ: a number, or one for each hop.", flag=False)
    sqrt_beta: Numbers | None = option(
        None, "Favard's √β: a number, or one for each hop.", flag=False
    )
    memory: str | int | None = option(
        None, "Cap on resident memory, such as 2GiB. Default: most of what is free.", metavar="SIZE"
    )
