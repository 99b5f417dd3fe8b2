"""The settings that `train` and `train-full` share. Each fills in its own defaults for None."""

from dataclasses import dataclass
from typing import Literal

from polyprep.core.limits import MAX_ORDER
from polyprep.settings.base import Settings, ValueList, option
from polyprep.settings.names import Device, Metric, TaskName

SplitKind = Literal["default", "balanced", "random", "time", "public"]
ClassWeight = Literal["none", "balanced"]


@dataclass(frozen=True, kw_only=True)
class ProtocolSettings(Settings):
    """What is predicted, on which splits, and how it is scored."""

    heading = "Task and splits"

    split: SplitKind = option(
        "default",
        "default takes the data's own splits, or else 60/20/20, which is by time for dated rows. "
        "balanced and random are drawn for each run. public is Planetoid's 20 labels a class.",
    )
    runs: int = option(1, "Models to train, each with its own seed.", minimum=1, maximum=1000)
    seed: int = option(0, "The first run's seed.", minimum=0, maximum=2**32)
    task: TaskName | None = option(None, "How to read the labels. Default: by their values.")
    metric: Metric | None = option(
        None,
        "The score; mae also changes the loss. Default: the data set's, or by task.",
    )
    class_weight: ClassWeight = option("none", "With balanced, rare classes weigh as much as any.")
    device: Device = option("auto", "Where to train.")


@dataclass(frozen=True, kw_only=True)
class DecisionSettings(Settings):
    """How scores become yes-or-no decisions. These settings do not change a model."""

    heading = "Decisions"

    threshold: str | float | None = option(
        None,
        "A binary task's threshold, picked on validation: for the best F1 (the default), or for a "
        "wanted precision or recall, such as precision=0.9.",
        metavar="f1|precision=P|recall=R",
    )
    top_k: ValueList | None = option(
        None,
        "Report a binary task's precision and recall among the K highest scores. Default: 100.",
        metavar="K[,K]",
    )


@dataclass(frozen=True, kw_only=True)
class FitSettings(DecisionSettings, ProtocolSettings):
    heading = "Fitting"

    order: int | None = option(None, "The filter's degree, K.", minimum=0, maximum=MAX_ORDER)
    epochs: int | None = option(None, "The most epochs.", minimum=1)
    patience: int | None = option(
        None, "Stop after this many epochs with no better validation score.", minimum=1
    )
    hidden: int | None = option(None, "The hidden layers' width.", minimum=1, maximum=2**14)
    dropout: float | None = option(None, "Dropout on hidden layers.", minimum=0, maximum=0.99)
    input_dropout: float | None = option(None, "Dropout on the input.", minimum=0, maximum=0.99)
    learning_rate: float | None = option(None, "Adam's rate for the linear layers.", minimum=0)
    weight_decay: float | None = option(None, "L2 decay for the linear layers.", minimum=0)
    filter_learning_rate: float | None = option(None, "Adam's rate for α.", minimum=0)
    filter_weight_decay: float | None = option(None, "L2 decay for α.", minimum=0)
    favard_learning_rate: float | None = option(None, "Adam's rate for γ and √β.", minimum=0)
    favard_weight_decay: float | None = option(None, "L2 decay for γ and √β.", minimum=0)
    out: str | None = option(
        None, "The run folder. Default: runs/<name>-<digest of the settings>.", metavar="DIR"
    )
    overwrite: bool = option(False, "Start again if --out holds a damaged run, or another run.")
