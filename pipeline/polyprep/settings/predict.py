"""The settings of `predict`."""

from dataclasses import dataclass

from polyprep.settings.base import option
from polyprep.settings.fitting import Device
from polyprep.settings.inputs import TableSettings
from polyprep.settings.resources import Resources


@dataclass(frozen=True, kw_only=True)
class PredictSettings(Resources, TableSettings):
    section = "predict"

    out: str | None = option(None, "The file to write: .csv or .parquet.", metavar="FILE")
    store: str | None = option(
        None, "The store to score. Default: the one that the run was trained on.", metavar="PATH"
    )
    nodes: object = option(
        None,
        "Every node, the labelled ones, or those that a file lists. Default: the stored rows.",
        metavar="all|labeled|FILE",
    )
    device: Device = option("auto", "Where to run the model.")
