"""The settings of `predict`, `load_run`, `explain` and `report`, which put a trained run to use."""

from dataclasses import dataclass

from polyprep.settings.base import Data, Names, ValueList, option
from polyprep.settings.inputs import TableSettings
from polyprep.settings.names import Device
from polyprep.settings.resources import LocalResources, Resources


@dataclass(frozen=True, kw_only=True)
class PredictorSettings(LocalResources):
    heading = "The store and the model"

    store: str | None = option(
        None, "The store to score. Default: the one that the run was trained on.", metavar="PATH"
    )
    seed: int | None = option(
        None, "Use this seed's model alone. Default: the seeds' mean.", metavar="S", minimum=0
    )
    device: Device = option("auto", "Where to run the model.")


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(PredictorSettings):
    heading = "Decisions and splits"

    threshold: str | float | None = option(
        None,
        "Predict a binary task's positive class from this score up. auto is the threshold that "
        "training picked; f1, precision=P or recall=R picks another on the same validation rows. "
        "Default: the likelier class.",
        metavar="auto|T",
    )
    with_splits: bool = option(False, "Add each node's part of the split that the run used.")
    held_out: bool = option(False, "Leave blank the nodes that every seed trained or validated on.")


@dataclass(frozen=True, kw_only=True)
class PredictSettings(Resources, ScoreSettings, TableSettings):
    section = "predict"
    heading = "Later labels"

    out: str | None = option(None, "The file to write: .csv or .parquet.", metavar="FILE")
    nodes: Data | None = option(
        None,
        "Every node, the labelled ones, or those that a file lists. Default: the stored rows.",
        metavar="all|labeled|FILE",
    )
    labels: Data | None = option(
        None, "Also score the predictions against these labels, which came later.", metavar="FILE"
    )
    label_column: Names | None = option(
        None, "The label column of --labels. Default: the run's own.", metavar="C[,C]"
    )
    unlabeled: ValueList | None = option(
        None, "Values in --labels that mean no label, as a blank does.", metavar="V[,V]"
    )


@dataclass(frozen=True, kw_only=True)
class LoadRunSettings(ScoreSettings):
    section = "load-run"

    lookup: str | None = option(
        None, "Where the lookup is kept. Default: lookup/ in the store.", metavar="DIR"
    )
    new_nodes: bool = option(False, "Build what `score_new` needs now, and not on its first call.")
    device: Device = option("cpu", "Where to run the model.")


@dataclass(frozen=True, kw_only=True)
class ExplainSettings(PredictorSettings, TableSettings):
    section = "explain"

    out: str | None = option(None, "The file to write: .csv or .parquet.", metavar="FILE")
    nodes: Data | None = option(
        None, "The nodes that a file lists, the labelled ones, or all.", metavar="FILE|labeled|all"
    )
    top: int = option(
        10, "Contributions to list for each node; 0 lists all.", minimum=0, metavar="N"
    )
    label: str | int | float | bool | None = option(
        None,
        "The class or label column whose score is explained. Default: a binary task's positive "
        "class, the first target, or else each node's highest score.",
        metavar="NAME",
    )


@dataclass(frozen=True, kw_only=True)
class ReportSettings(LocalResources):
    section = "report"

    out: str | None = option(None, "The page to write. Default: RUN/report.html.", metavar="FILE")
    store: str | None = option(None, "The run's store, if it has moved.", metavar="PATH")
    baseline: bool = option(
        True, "Whether to train a model without the graph, to compare the run with."
    )
