# Written by `make stub`, from the settings and the functions themselves.
import os
from typing import Literal

from polyprep.apply.demo import demo as demo
from polyprep.apply.exporting.export import ExportResult
from polyprep.apply.prediction.predictions import Predictions
from polyprep.apply.reporting.page import ReportResult
from polyprep.apply.scoring.index import UnknownIdError as UnknownIdError
from polyprep.apply.scoring.model import LoadedRun as LoadedRun
from polyprep.core.errors import DamagedStoreError as DamagedStoreError
from polyprep.core.errors import InputError as InputError
from polyprep.core.errors import PolyprepError as PolyprepError
from polyprep.core.events import Progress, quiet
from polyprep.engine.maintenance.clean import clean as clean
from polyprep.engine.maintenance.status import status as status
from polyprep.engine.maintenance.verify import verify as verify
from polyprep.engine.results import PrecomputeResult
from polyprep.inputs.named.catalog import Listing
from polyprep.models.mlp.dataset import StoreDataset as StoreDataset
from polyprep.models.tune import TuneResult
from polyprep.paper.reproduction.classification import ClassificationResult
from polyprep.paper.reproduction.regression import RegressionResult
from polyprep.runs.records import TrainResult
from polyprep.store.reader import Store as Store
from polyprep.store.reader import open_store as open_store

__all__ = [
    "DamagedStoreError",
    "InputError",
    "LoadedRun",
    "PolyprepError",
    "Store",
    "StoreDataset",
    "UnknownIdError",
    "clean",
    "datasets",
    "demo",
    "explain",
    "export",
    "load_run",
    "open_store",
    "precompute",
    "predict",
    "report",
    "reproduce_classification",
    "reproduce_regression",
    "status",
    "train",
    "train_full",
    "tune",
    "verify",
]

def datasets(
    *, config: str | os.PathLike[str] | None = None, data_dir: str | os.PathLike[str] | None = None
) -> list[Listing]:
    """The named data sets, and which of them are under `data_dir`."""

def explain(
    run: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    date_format: str | None = None,
    decimal: str | None = "auto",
    device: Literal["auto", "cpu", "cuda"] | None = "auto",
    encoding: str | None = "utf-8",
    escape: str | None = None,
    header: str | None = "auto",
    id_column: str | None = None,
    label: str | int | float | bool | None = None,
    memory: str | int | None = None,
    nodes: object = None,
    out: str | os.PathLike[str] | None = None,
    scratch: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    separator: str | None = None,
    store: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    top: int | None = 10,
    unknown_ids: Literal["error", "drop"] | None = "error",
) -> Predictions:
    """List what moved the score of each of `nodes`, the largest contribution first.

    `options` are the flags of `polyprep explain`. A node's contributions add up to its `score`
    less its `baseline`. With `out`, the rows stream to that file. Without it they are kept in the
    result's `table`.
    """

def export(
    store: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    a: float | None = None,
    b: float | None = None,
    basis: Literal[
        "optbasis",
        "favard",
        "monomial",
        "chebyshev",
        "chebyshev-interp",
        "legendre",
        "jacobi",
        "bernstein",
    ]
    | None = None,
    date_format: str | None = None,
    decimal: str | None = "auto",
    encoding: str | None = "utf-8",
    escape: str | None = None,
    filter: Literal["sgc", "ppr", "heat"] | None = None,
    flat: bool | None = False,
    gamma: object = None,
    header: str | None = "auto",
    hidden_layer: bool | None = False,
    id_column: str | None = None,
    memory: str | int | None = None,
    nodes: object = None,
    order: int | None = None,
    out: str | os.PathLike[str] | None = None,
    response: object = None,
    run: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    separator: str | None = None,
    sqrt_beta: object = None,
    teleport: float | None = None,
    time: float | None = None,
    unknown_ids: Literal["error", "drop"] | None = "error",
    views: object = None,
    with_labels: bool | None = False,
) -> ExportResult:
    """Stream views, a basis or filtered features from `store` to the file `out`.

    One of `basis`, `filter`, `run` and `response` (a function h(λ)) says what to write of a
    spectral view. `flat` gives each value a named column, for models of your own.
    """

def load_run(
    path: str | os.PathLike[str],
    store: str | os.PathLike[str] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    device: Literal["auto", "cpu", "cuda"] | None = "cpu",
    held_out: bool | None = False,
    lookup: str | os.PathLike[str] | None = None,
    memory: str | int | None = None,
    new_nodes: bool | None = False,
    scratch: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    threads: int | None = None,
    threshold: str | float | None = None,
    with_splits: bool | None = False,
) -> LoadedRun:
    """Open a run of `train` for scoring, on `store` or else on the store that it was trained on.

    The first call builds the store's lookup, and carries on if it was interrupted. `options`, such
    as `threshold` and `seed`, mean what they do in `predict`.
    """

def precompute(
    data: object = None,
    /,
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    basis: Literal["optbasis", "favard"] | None = "optbasis",
    categorical: object = None,
    checkpoint_seconds: float | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    dataset: str | None = None,
    date_format: str | None = None,
    dates: object = None,
    decimal: str | None = "auto",
    device: Literal["cpu", "cuda"] | None = "cpu",
    directed: bool | None = False,
    dry_run: bool | None = False,
    dtype: Literal["float32", "float16"] | None = None,
    duplicates: Literal["one", "sum"] | None = "one",
    edge_type_column: str | None = None,
    edges: object = None,
    encoding: str | None = "utf-8",
    escape: str | None = None,
    exclude_columns: object = None,
    feature_columns: object = None,
    feature_dtype: Literal["float16", "float32", "float64"] | None = "float32",
    feature_width: int | None = None,
    features: object = None,
    first_id: int | None = None,
    from_run: str | os.PathLike[str] | None = None,
    gamma: object = None,
    graph: str | None = None,
    header: str | None = "auto",
    id_column: str | None = None,
    label_column: object = None,
    labels: object = None,
    like: str | os.PathLike[str] | None = None,
    max_categories: int | None = 32,
    memory: str | int | None = None,
    missing: Literal["error", "zero", "mean", "indicator"] | None = "error",
    missing_values: object = None,
    nodes: object = None,
    order: int | None = 10,
    overwrite: bool | None = False,
    paths: int | None = None,
    precision: Literal["single", "half"] | None = None,
    reorthogonalize: bool | None = False,
    scheduler: object = None,
    scratch: str | os.PathLike[str] | None = None,
    self_loops: bool | None = False,
    separator: str | None = None,
    signals: object = None,
    source_column: str | None = None,
    split_column: object = None,
    splits: object = None,
    sqrt_beta: object = None,
    store: str | os.PathLike[str] | None = None,
    target_column: str | None = None,
    target_type: str | None = None,
    text: object = None,
    text_channels: int | None = 64,
    threads: int | None = None,
    time_column: str | None = None,
    transform: Literal["none", "standardize", "row-normalize", "log"] | None = None,
    unknown_ids: Literal["error", "drop"] | None = "error",
    unlabeled: object = None,
    until: object = None,
    views: object = None,
    weight_column: str | None = None,
) -> PrecomputeResult:
    """Compute views of a graph into a store, or carry on with one that was interrupted.

    `options` are the command's flags, with underscores. `data` is short for `edges=data`, and
    suits a PyG `Data` or `HeteroData`, which brings its own features, labels and splits.
    """

def predict(
    run: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    checkpoint_seconds: float | None = None,
    date_format: str | None = None,
    decimal: str | None = "auto",
    device: Literal["auto", "cpu", "cuda"] | None = "auto",
    encoding: str | None = "utf-8",
    escape: str | None = None,
    header: str | None = "auto",
    held_out: bool | None = False,
    id_column: str | None = None,
    memory: str | int | None = None,
    nodes: object = None,
    out: str | os.PathLike[str] | None = None,
    scheduler: object = None,
    scratch: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    separator: str | None = None,
    store: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    threshold: str | float | None = None,
    unknown_ids: Literal["error", "drop"] | None = "error",
    with_splits: bool | None = False,
) -> Predictions:
    """Score nodes with `run`, a run folder or the result of `train`.

    `options` are the flags of `polyprep predict`. With `out`, the rows stream to that file.
    Without it they are kept in the result's `table`.
    """

def report(
    run: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    out: str | os.PathLike[str] | None = None,
) -> ReportResult:
    """Write the HTML page of a finished run. It needs neither the store nor the graph."""

def reproduce_classification(
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    data_dir: str | os.PathLike[str] | None = None,
    datasets: object = "chameleon,squirrel,actor,citeseer,pubmed",
    device: Literal["auto", "cpu", "cuda"] | None = "auto",
    models: object = "optbasis,favard",
    out: str | os.PathLike[str] | None = "runs/reproduce",
    overwrite: bool | None = False,
    runs: int | None = 5,
    threads: int | None = None,
) -> ClassificationResult:
    """Train each model on balanced splits of each data set. Finished runs are kept and reused."""

def reproduce_regression(
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    data_dir: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = "runs/reproduce",
    threads: int | None = None,
) -> RegressionResult:
    """Learn 60 three-channel image filters in five bases, and draw the convergence curves."""

def train(
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    alpha: Literal["channel", "shared"] | None = None,
    basis: Literal[
        "optbasis",
        "favard",
        "monomial",
        "chebyshev",
        "chebyshev-interp",
        "legendre",
        "jacobi",
        "bernstein",
    ]
    | None = None,
    batch_size: int | None = None,
    class_weight: Literal["none", "balanced"] | None = "none",
    column_share: float | None = None,
    dataset: str | None = None,
    date_format: str | None = None,
    decimal: str | None = "auto",
    device: Literal["auto", "cpu", "cuda"] | None = "auto",
    dropout: float | None = None,
    encoding: str | None = "utf-8",
    epochs: int | None = None,
    escape: str | None = None,
    favard_learning_rate: float | None = None,
    favard_weight_decay: float | None = None,
    filter_learning_rate: float | None = None,
    filter_weight_decay: float | None = None,
    head: Literal["filter", "concat", "attention"] | None = None,
    header: str | None = "auto",
    hidden: int | None = None,
    id_column: str | None = None,
    input_dropout: float | None = None,
    label_column: object = None,
    labels: object = None,
    layers: int | None = None,
    leaf_rows: int | None = None,
    learning_rate: float | None = None,
    leaves: int | None = None,
    max_columns: int | None = None,
    memory: str | int | None = None,
    metric: Literal["accuracy", "roc-auc", "average-precision", "f1", "rmse"] | None = None,
    model: Literal["mlp", "trees", "blend"] | None = "mlp",
    order: int | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool | None = False,
    patience: int | None = None,
    runs: int | None = 1,
    scratch: str | os.PathLike[str] | None = None,
    seed: int | None = 0,
    separator: str | None = None,
    split: Literal["default", "balanced", "random", "time"] | None = "default",
    split_column: object = None,
    splits: object = None,
    store: str | os.PathLike[str] | None = None,
    task: Literal["binary", "multiclass", "multilabel", "regression"] | None = None,
    threads: int | None = None,
    threshold: str | float | None = None,
    top_k: object = None,
    tree_learning_rate: float | None = None,
    unknown_ids: Literal["error", "drop"] | None = "error",
    unlabeled: object = None,
    view_dropout: float | None = None,
    views: object = None,
    weight_decay: float | None = None,
) -> TrainResult:
    """Train on a store, or carry on where the same call was interrupted.

    `options` are the flags of `polyprep train`, with underscores. The result holds the scores and
    the run folder, and can be passed to `predict` and `report`.
    """

def train_full(
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    categorical: object = None,
    class_weight: Literal["none", "balanced"] | None = "none",
    data_dir: str | os.PathLike[str] | None = None,
    dataset: str | None = None,
    date_format: str | None = None,
    dates: object = None,
    decimal: str | None = "auto",
    device: Literal["auto", "cpu", "cuda"] | None = "auto",
    dropout: float | None = None,
    edge_type_column: str | None = None,
    edges: object = None,
    encoding: str | None = "utf-8",
    epochs: int | None = None,
    escape: str | None = None,
    exclude_columns: object = None,
    favard_learning_rate: float | None = None,
    favard_weight_decay: float | None = None,
    feature_columns: object = None,
    feature_dtype: Literal["float16", "float32", "float64"] | None = "float32",
    feature_width: int | None = None,
    features: object = None,
    filter_learning_rate: float | None = None,
    filter_weight_decay: float | None = None,
    first_id: int | None = None,
    graph: str | None = None,
    header: str | None = "auto",
    hidden: int | None = None,
    id_column: str | None = None,
    input_dropout: float | None = None,
    label_column: object = None,
    labels: object = None,
    learning_rate: float | None = None,
    max_categories: int | None = 32,
    memory: str | int | None = None,
    metric: Literal["accuracy", "roc-auc", "average-precision", "f1", "rmse"] | None = None,
    missing: Literal["error", "zero", "mean", "indicator"] | None = "error",
    missing_values: object = None,
    model: Literal[
        "optbasis",
        "favard",
        "mlp",
        "gcn",
        "chebnet",
        "sage",
        "mpnn",
        "appnp",
        "gprgnn",
        "bernnet",
        "chebnetii",
        "jacobiconv",
        "gat",
        "arma",
        "sage-max",
        "sage-lstm",
    ]
    | None = "optbasis",
    order: int | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool | None = False,
    patience: int | None = None,
    runs: int | None = 1,
    seed: int | None = 0,
    separator: str | None = None,
    source_column: str | None = None,
    split: Literal["default", "balanced", "random", "time"] | None = "default",
    split_column: object = None,
    splits: object = None,
    target_column: str | None = None,
    target_type: str | None = None,
    task: Literal["binary", "multiclass", "multilabel", "regression"] | None = None,
    text: object = None,
    text_channels: int | None = 64,
    threads: int | None = None,
    threshold: str | float | None = None,
    time_column: str | None = None,
    top_k: object = None,
    transform: Literal["none", "standardize", "row-normalize", "log"] | None = None,
    unknown_ids: Literal["error", "drop"] | None = "error",
    unlabeled: object = None,
    until: object = None,
    weight_column: str | None = None,
    weight_decay: float | None = None,
) -> TrainResult:
    """Train a model that uses the whole graph at every step. The options are the command's flags.

    Finished seeds are kept, so calling it again carries on.
    """

def tune(
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    alpha: Literal["channel", "shared"] | None = None,
    basis: Literal[
        "optbasis",
        "favard",
        "monomial",
        "chebyshev",
        "chebyshev-interp",
        "legendre",
        "jacobi",
        "bernstein",
    ]
    | None = None,
    batch_size: int | None = None,
    class_weight: Literal["none", "balanced"] | None = "none",
    column_share: float | None = None,
    dataset: str | None = None,
    date_format: str | None = None,
    decimal: str | None = "auto",
    device: Literal["auto", "cpu", "cuda"] | None = "auto",
    dropout: float | None = None,
    encoding: str | None = "utf-8",
    epochs: int | None = None,
    escape: str | None = None,
    favard_learning_rate: float | None = None,
    favard_weight_decay: float | None = None,
    filter_learning_rate: float | None = None,
    filter_weight_decay: float | None = None,
    head: Literal["filter", "concat", "attention"] | None = None,
    header: str | None = "auto",
    hidden: int | None = None,
    id_column: str | None = None,
    input_dropout: float | None = None,
    label_column: object = None,
    labels: object = None,
    layers: int | None = None,
    leaf_rows: int | None = None,
    learning_rate: float | None = None,
    leaves: int | None = None,
    max_columns: int | None = None,
    memory: str | int | None = None,
    metric: Literal["accuracy", "roc-auc", "average-precision", "f1", "rmse"] | None = None,
    model: Literal["mlp", "trees", "blend"] | None = "mlp",
    order: int | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool | None = False,
    patience: int | None = None,
    runs: int | None = 1,
    scratch: str | os.PathLike[str] | None = None,
    seed: int | None = 0,
    separator: str | None = None,
    split: Literal["default", "balanced", "random", "time"] | None = "default",
    split_column: object = None,
    splits: object = None,
    store: str | os.PathLike[str] | None = None,
    task: Literal["binary", "multiclass", "multilabel", "regression"] | None = None,
    threads: int | None = None,
    threshold: str | float | None = None,
    top_k: object = None,
    tree_learning_rate: float | None = None,
    trials: int | None = 40,
    unknown_ids: Literal["error", "drop"] | None = "error",
    unlabeled: object = None,
    view_dropout: float | None = None,
    views: object = None,
    weight_decay: float | None = None,
) -> TuneResult:
    """Search for settings of `train`, and write the best to `out`.

    `options` are the flags of `polyprep tune`. Finished trials are kept beside `out`, so the same
    call carries on, and a larger `trials` extends the search.
    """
