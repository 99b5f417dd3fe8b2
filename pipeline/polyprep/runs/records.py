"""What a run says about itself: how it was made, and how it scored.

docs/reference/runs.md describes each key.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypedDict

from polyprep.inputs.labels import LabelInfo
from polyprep.settings.names import Metric
from polyprep.store.polynomials import Polynomials

FULL_GRAPH = "full-graph"  # the kind of model that train-full makes
Figures = dict[str, dict[str, float | None]]  # by metric, and then by "valid" and "test"


@dataclass(frozen=True, kw_only=True)
class TrainedView:
    """A view as a model reads it."""

    name: str
    terms: int
    channels: int
    channel_names: list[str] | None
    signal_kind: str
    fingerprint: str  # in the training store
    smoothing: float | None = None  # of a label view's means; None is the plain mean
    polynomials: Polynomials | None = None  # of a spectral view, in the training store

    @property
    def uses_labels(self) -> bool:
        return self.signal_kind == "labels"

    @property
    def is_sketch(self) -> bool:
        return self.signal_kind == "sketch"

    def up_to(self, order: int | None) -> "TrainedView":
        """A spectral view without its terms after `order`. Any other view stays as it is."""
        if self.polynomials is None or order is None:
            return self
        return replace(self, terms=order + 1, polynomials=self.polynomials.up_to(order))


class TrainingStore(TypedDict):
    """The store that a run was trained on. The channels and the basis are its first view's."""

    path: str
    nodes: int
    channels: int
    channel_names: list[str] | None
    basis: str | None
    self_loops: bool
    duplicates: str
    weighted: bool
    transform: str


class Decisions(TypedDict, total=False):
    """The settings that shape no model, and only say how a binary task's scores are judged."""

    threshold: str | float | None
    top_k: list[int]


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """What `run.json` holds."""

    command: str  # train or train-full
    model: str  # the kind: one of --model, or full-graph
    name: str  # of the data
    settings: dict[str, Any]  # all that shape the model, with defaults filled in
    decisions: Decisions
    inputs: dict[str, str]  # from what the user would call each input to its fingerprint
    labels: LabelInfo
    metric: Metric
    seeds: list[int]
    views: list[TrainedView] = field(default_factory=list)  # the spectral ones first
    store: TrainingStore | None = None
    # The settings that read train's own --labels and --splits. None if they cannot be read again.
    label_files: dict[str, str] | None = None
    defaults: list[str] = field(default_factory=list)  # those of `settings` that were not given


class Outcome(TypedDict, total=False):
    """What a model's `result.json` holds."""

    valid: float
    epochs: int
    best_epoch: int
    filter: str | None  # the basis of the learned filter
    importance: dict[str, float]  # each view's share in the model's answers
    chosen: dict[str, str]  # the settings that were left to validation
    files: dict[str, str]  # the checksum of each
    # Of a seed's own model.
    seed: int
    test: float | None
    metrics: Figures
    classes: list[dict[str, Any]]  # `Scorer.by_class` on the test rows, or else on validation's
    positive: int | None
    candidates: list["Outcome"]  # of a blend
    rounds: list[float]  # the validation score before self-training, and after each round
    # Of a blend's candidate, or of a round.
    name: str
    model: str
    views: list[str]
    recipe: dict[str, Any]
    weight: float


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
    metrics: Figures = field(default_factory=dict)
    threshold: float | None = None
    positive: str | float | bool | None = None
    candidates: list[CandidateResult] = field(default_factory=list)

    def __fspath__(self) -> str:
        """A result can be passed wherever its run folder can."""
        return self.run
