"""What a run says about itself: how it was made, and how it scored."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from polyprep.inputs.labels import LabelInfo
from polyprep.settings.names import Metric

FULL_GRAPH = "full-graph"  # the kind of model that train-full makes
OPERATOR = "self_loops", "duplicates", "weighted", "transform"  # what two stores must share


@dataclass(frozen=True, kw_only=True)
class TrainedView:
    """A view as a model read it."""

    name: str
    terms: int
    channels: int
    channel_names: list[str] | None
    is_spectral: bool
    signal_kind: str
    fingerprint: str  # in the training store
    smoothing: float | None = None  # of a label view's means; None is the plain mean

    @property
    def uses_labels(self) -> bool:
        return self.signal_kind == "labels"

    @property
    def is_sketch(self) -> bool:
        return self.signal_kind == "sketch"


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """What `run.json` holds."""

    command: str  # train or train-full
    model: str  # the kind: one of --model, or full-graph
    name: str  # of the data
    settings: dict[str, Any]  # all that shape the model, with defaults filled in
    decisions: dict[str, Any]  # the settings that only say how its scores are judged
    inputs: dict[str, str]  # from what the user would call each input to its fingerprint
    labels: LabelInfo
    metric: Metric
    seeds: list[int]
    views: list[TrainedView] = field(default_factory=list)
    store: dict[str, Any] | None = None  # path, nodes, channels, channel_names, basis, OPERATOR
    # The settings that read train's own --labels and --splits. None if they cannot be read again.
    label_files: dict[str, str] | None = None
    defaults: list[str] = field(default_factory=list)  # those of `settings` that were not given

    @property
    def spectral_views(self) -> list[str]:
        """The names of the views whose polynomials the run keeps."""
        return [view.name for view in self.views if view.is_spectral]


class Epoch(NamedTuple):
    epoch: int  # from 1
    train_loss: float
    valid_loss: float
    valid: float


@dataclass(frozen=True)
class SeedResult:
    """One seed's scores, by the run's metric, and how many epochs it trained for."""

    seed: int
    valid: float
    test: float | None  # None when the split has no test rows
    epochs: int


@dataclass(frozen=True)
class CandidateResult:
    """One of the models that a blend weighed."""

    name: str
    model: str
    views: list[str]
    valid: float
    weight: float


@dataclass(frozen=True)
class TrainResult:
    """What `train` found. Scores and weights are means over the seeds.

    Attributes:
        run: The run folder.
        metric: What `valid` and `test` measure.
        valid: The score on the validation rows, which chose the model.
        test: The score on the test rows, or None if the split has none.
        runs: Each seed's own scores.
        metrics: Every metric that fits the task, as `metrics["f1"]["test"]`.
        threshold: For a binary task, the score from which a row is flagged.
        positive: For a binary task, the class that is flagged.
        candidates: For a blend, the models that it weighed.
    """

    run: str
    metric: Metric
    valid: float
    test: float | None
    runs: list[SeedResult]
    metrics: dict[str, dict[str, float | None]] = field(default_factory=dict)
    threshold: float | None = None
    positive: str | float | bool | None = None
    candidates: list[CandidateResult] = field(default_factory=list)

    def __fspath__(self) -> str:
        """A result can be passed wherever its run folder can."""
        return self.run
