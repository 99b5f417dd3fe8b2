"""The settings of `precompute`."""

from dataclasses import dataclass
from typing import Literal

from polyprep.limits import MAX_ORDER
from polyprep.settings.base import option
from polyprep.settings.inputs import InputSettings
from polyprep.settings.resources import Resources

Transform = Literal["none", "standardize", "row-normalize"]


@dataclass(frozen=True, kw_only=True)
class PrecomputeSettings(Resources, InputSettings):
    section = "precompute"

    store: str | None = option(
        None, "A folder or URL to write. Default: stores/<name>.zarr.", metavar="PATH"
    )
    order: int = option(10, "The highest degree, K.", minimum=0, maximum=MAX_ORDER)
    basis: Literal["optbasis", "favard"] = option(
        "optbasis", "The vectors to store. An optbasis store serves every basis."
    )
    gamma: object = option(None, "Favard's γ: a number, or one for each hop.", flag=False)
    sqrt_beta: object = option(None, "Favard's √β: a number, or one for each hop.", flag=False)
    from_run: str | None = option(None, "Take Favard's γ and √β from this run.", metavar="RUN")
    nodes: object = option(
        None,
        "The nodes to keep. Default: labeled for a named set, all for own files.",
        metavar="labeled|all|FILE",
    )
    dtype: Literal["float32", "float16"] = option("float32", "The stored vectors' type.")
    self_loops: bool = option(False, "Give every node one self loop.")
    duplicates: Literal["one", "sum"] = option(
        "one", "Repeated and reverse edges count once (at their largest weight), or add up."
    )
    reorthogonalize: bool = option(False, "Use full Gram-Schmidt, which holds K+1 vectors.")
    transform: Transform | None = option(
        None, "Applied to the features. Default: none, or a named set's convention."
    )
    dry_run: bool = option(False, "Show the plan and stop.")
    overwrite: bool = option(False, "Redo the stages that changed inputs or settings affect.")
