"""The settings of `train`. training/defaults.py fills in those left as None."""

from dataclasses import dataclass
from typing import Literal

from polyprep.settings.base import option
from polyprep.settings.fitting import FitSettings
from polyprep.settings.inputs import LabelSettings
from polyprep.settings.names import BasisName
from polyprep.settings.resources import LocalResources

HeadName = Literal["filter", "concat", "attention"]


@dataclass(frozen=True, kw_only=True)
class TrainSettings(LocalResources, FitSettings, LabelSettings):
    section = "train"

    store: str | None = option(
        None, "The store's folder or URL. Default: the only one in stores/.", metavar="PATH"
    )
    dataset: str | None = option(None, "Use this named set's store in stores/.", metavar="NAME")
    basis: BasisName | None = option(None, "The polynomials. Default: the stored ones.")
    head: HeadName | None = option(None, "How the hops are combined. Default: filter.")
    alpha: Literal["channel", "shared"] | None = option(
        None, "The filter head's α: one for each channel (the default), or one for all."
    )
    layers: int | None = option(None, "The MLP's linear layers.", minimum=1, maximum=32)
    batch_size: int | None = option(None, "The most rows in one step.", minimum=1, metavar="B")
