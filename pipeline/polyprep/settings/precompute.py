"""The settings of `precompute`."""

from dataclasses import dataclass
from typing import Literal

from polyprep.core.limits import MAX_ORDER, MAX_PATH_LENGTH
from polyprep.settings.base import Data, Names, Numbers, option
from polyprep.settings.inputs import InputSettings
from polyprep.settings.names import Device, Precision
from polyprep.settings.resources import Resources

Transform = Literal["none", "standardize", "row-normalize", "log"]


@dataclass(frozen=True, kw_only=True)
class PrecomputeSettings(Resources, InputSettings):
    section = "precompute"
    heading = "Views"

    store: str | None = option(
        None, "A folder or URL to write. Default: stores/<name>.zarr.", metavar="PATH"
    )
    order: int = option(
        10, "The highest degree, K; 0 for --links alone.", minimum=0, maximum=MAX_ORDER
    )
    basis: Literal["optbasis", "favard"] = option(
        "optbasis", "The vectors to store. An optbasis store serves every basis."
    )
    gamma: Numbers | None = option(None, "Favard's γ: a number, or one for each hop.", flag=False)
    sqrt_beta: Numbers | None = option(
        None, "Favard's √β: a number, or one for each hop.", flag=False
    )
    from_run: str | None = option(None, "Take Favard's γ and √β from this run.", metavar="RUN")
    nodes: Data | None = option(
        None,
        "The nodes to keep. Default: labeled for a named set, all for own files.",
        metavar="labeled|all|FILE",
    )
    signals: Names | None = option(
        None,
        "What to make views of: features, degree, sketch, labels, history, or all. Default: "
        "features, or the others where there are none. Dated rows also get history.",
        metavar="NAMES",
    )
    paths: int | None = option(
        None,
        "Average each signal along every sequence of relations up to this long. Default: 2, or 0 "
        "for the features alone on one undirected relation.",
        minimum=0,
        maximum=MAX_PATH_LENGTH,
        metavar="LENGTH",
    )
    views: Names | None = option(
        None, "Make only these views: names, or patterns with *.", metavar="PATTERNS"
    )
    snapshots: int | None = option(
        None,
        "Give dated rows spectral and path views too, from this many earlier states of the graph. "
        "Default: none.",
        minimum=0,
        maximum=256,
        metavar="N",
    )
    directed: bool = option(False, "Let paths follow edges forwards and backwards, apart.")
    like: str | None = option(
        None, "Make the store exactly as this run's was made, from new inputs.", metavar="RUN"
    )
    precision: Precision | None = option(
        None,
        "With half, vectors are held in float16: twice the channels in each pass. Default: single, "
        "or half for a named set of over 50M nodes.",
    )
    device: Device = option(
        "auto", "Where to sort and multiply. auto takes a GPU that works, if the job gains by it."
    )
    dtype: Literal["float32", "float16"] | None = option(
        None, "The stored vectors' type. Default: float32, or float16 in half precision."
    )
    self_loops: bool = option(False, "Give every node one self loop.")
    duplicates: Literal["one", "sum"] = option(
        "one", "Repeated and reverse edges count once (at their largest weight), or add up."
    )
    reorthogonalize: bool = option(False, "Use full Gram-Schmidt, which holds K+1 vectors.")
    transform: Transform | None = option(
        None,
        "Applied to the features; log suits heavy tails. Default: none, or a named set's "
        "convention.",
    )
    dry_run: bool = option(False, "Show the plan and stop.")
    overwrite: bool = option(False, "Redo the stages that changed inputs or settings affect.")
