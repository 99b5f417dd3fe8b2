"""The settings of `train-full`."""

from dataclasses import dataclass

from polyprep.core.limits import MAX_THREADS
from polyprep.settings.base import option
from polyprep.settings.fitting import FitSettings
from polyprep.settings.inputs import InputSettings
from polyprep.settings.names import ModelName
from polyprep.settings.precompute import Transform


@dataclass(frozen=True, kw_only=True)
class TrainFullSettings(FitSettings, InputSettings):
    section = "train-full"
    heading = "The graph in memory"
    without_flag = "edge_columns", "row_ids", "row_columns", "label_delay", "links"

    model: ModelName = option("optbasis", "The model.")
    transform: Transform | None = option(
        None, "Applied to the features. Default: none, or a named set's convention."
    )
    memory: str | int | None = option(
        None, "Refuse a graph that needs more than this. Default: what is free.", metavar="SIZE"
    )
    threads: int | None = option(None, "Threads. Default: all.", minimum=1, maximum=MAX_THREADS)
