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
from polyprep.models.batches.dataset import StoreDataset as StoreDataset
from polyprep.models.tune import TuneResult
from polyprep.paper.reproduction.classification import ClassificationResult
from polyprep.paper.reproduction.regression import RegressionResult
from polyprep.runs.records import TrainResult
from polyprep.settings.base import (
    Data,
    Duration,
    Names,
    Numbers,
    Response,
    Scheduler,
    Time,
    ValueList,
)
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
    """List the data sets that `precompute(dataset=...)` knows by name. Nothing is downloaded.

    Args:
        config: A TOML file of settings.
        **options: `data_dir`, the folder in which to look for their files.

    Example:
        >>> [each.name for each in polyprep.datasets(data_dir="data") if each.on_disk]
        ['cora']
    """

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
    nodes: Data | None = None,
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

    The other keywords are the flags of `polyprep explain`.

    Args:
        run: A run folder, or the result of `train`.
        config: A TOML file of settings, which keywords override.
        progress: Called with each progress event and warning.

    Returns:
        A row for each cause, with its `value` and its `contribution`. A node's contributions add
        up to its `score` less its `baseline`. With `out` the rows stream to that file, and
        otherwise they are in `table`.

    Example:
        >>> why = polyprep.explain("runs/shop", nodes=["ann", "bob"], top=5).to_pandas()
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
    gamma: Numbers | None = None,
    header: str | None = "auto",
    hidden_layer: bool | None = False,
    id_column: str | None = None,
    memory: str | int | None = None,
    nodes: Data | None = None,
    order: int | None = None,
    out: str | os.PathLike[str] | None = None,
    response: Response | None = None,
    run: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    separator: str | None = None,
    sqrt_beta: Numbers | None = None,
    teleport: float | None = None,
    time: float | None = None,
    unknown_ids: Literal["error", "drop"] | None = "error",
    views: Names | None = None,
    with_labels: bool | None = False,
) -> ExportResult:
    """Write views, a basis or filtered features to the file `out`.

    One of `basis`, `filter`, `run` and `response` (a function h(λ)) says what to write of a
    spectral view. The other keywords are the flags of `polyprep export`.

    Args:
        store: A store's folder or URL, or the result of `precompute`.
        config: A TOML file of settings, which keywords override.
        progress: Called with each progress event and warning.

    Example:
        >>> polyprep.export("shop.zarr", flat=True, with_labels=True, out="table.parquet")
        >>> polyprep.export("shop.zarr", response=lambda at: 1 - at / 2, out="smooth.npy")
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
    """Open a run of `train`, to score a few nodes at a time, as a service does.

    The first call builds the store's lookup, and carries on if it was interrupted.

    Args:
        path: The run's folder.
        store: The store whose nodes are scored. Default: the one that the run was trained on.
        config: A TOML file, whose `[load-run]` section gives options.
        progress: Called with each event while the lookup is built.
        **options: `lookup`, `new_nodes`, and those of `predict`, such as `threshold` and `seed`.

    Example:
        >>> model = polyprep.load_run("runs/kinds", store="stores/week-2.zarr", threshold="auto")
    """

def precompute(
    data: Data | None = None,
    /,
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    basis: Literal["optbasis", "favard"] | None = "optbasis",
    categorical: Names | None = None,
    checkpoint_seconds: float | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    dataset: str | None = None,
    date_format: str | None = None,
    dates: Names | None = None,
    decimal: str | None = "auto",
    device: Literal["auto", "cpu", "cuda"] | None = "auto",
    directed: bool | None = False,
    dry_run: bool | None = False,
    dtype: Literal["float32", "float16"] | None = None,
    duplicates: Literal["one", "sum"] | None = "one",
    edge_columns: Names | None = None,
    edge_type_column: str | None = None,
    edges: Data | None = None,
    encoding: str | None = "utf-8",
    escape: str | None = None,
    exclude_columns: Names | None = None,
    feature_columns: Names | None = None,
    feature_dtype: Literal["float16", "float32", "float64"] | None = "float32",
    feature_width: int | None = None,
    features: Data | None = None,
    first_id: int | None = None,
    from_run: str | os.PathLike[str] | None = None,
    gamma: Numbers | None = None,
    graph: str | os.PathLike[str] | None = None,
    header: str | None = "auto",
    id_column: str | None = None,
    label_column: Names | None = None,
    label_delay: Duration | None = None,
    labels: Data | None = None,
    like: str | os.PathLike[str] | None = None,
    links: Names | None = None,
    max_categories: int | None = 32,
    memory: str | int | None = None,
    missing: Literal["error", "zero", "mean", "indicator"] | None = "error",
    missing_values: ValueList | None = None,
    nodes: Data | None = None,
    order: int | None = 10,
    overwrite: bool | None = False,
    paths: int | None = None,
    precision: Literal["single", "half"] | None = None,
    reorthogonalize: bool | None = False,
    row_columns: Names | None = None,
    row_ids: Names | None = None,
    scheduler: Scheduler | None = None,
    scratch: str | os.PathLike[str] | None = None,
    self_loops: bool | None = False,
    separator: str | None = None,
    signals: Names | None = None,
    snapshots: int | None = None,
    source_column: str | None = None,
    split_column: Names | None = None,
    splits: Data | None = None,
    sqrt_beta: Numbers | None = None,
    store: str | os.PathLike[str] | None = None,
    target_column: str | None = None,
    target_type: str | None = None,
    text: Names | None = None,
    text_channels: int | None = 64,
    threads: int | None = None,
    time_column: str | None = None,
    time_from: str | os.PathLike[str] | None = None,
    transform: Literal["none", "standardize", "row-normalize", "log"] | None = None,
    unknown_ids: Literal["error", "drop"] | None = "error",
    unlabeled: ValueList | None = None,
    until: Time | None = None,
    views: Names | None = None,
    weight_column: str | None = None,
) -> PrecomputeResult:
    """Compute views of a graph into a store, or carry on with one that was interrupted.

    Args:
        data: Short for `edges=data`. It suits a PyG `Data` or `HeteroData`, which brings its own
            features, labels and splits.
        config: A TOML file of settings. Keywords override it.
        progress: Called with each advance and notice. Without it, warnings go to `warnings`.
        **options: The flags of `polyprep precompute`, with underscores. Arrays and data frames can
            stand in for files.

    Returns:
        What was made, and at what cost. It can be passed wherever a store's path is wanted.

    Example:
        >>> made = polyprep.precompute(edges="edges.csv", features="nodes.csv", label_column="kind")
        >>> run = polyprep.train(store=made)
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
    label_column: Names | None = None,
    labels: Data | None = None,
    memory: str | int | None = None,
    nodes: Data | None = None,
    out: str | os.PathLike[str] | None = None,
    scheduler: Scheduler | None = None,
    scratch: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    separator: str | None = None,
    store: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    threshold: str | float | None = None,
    unknown_ids: Literal["error", "drop"] | None = "error",
    unlabeled: ValueList | None = None,
    with_splits: bool | None = False,
) -> Predictions:
    """Score the rows of a store with a trained run.

    The other keywords are the flags of `polyprep predict`.

    Args:
        run: A run folder, or the result of `train`.
        config: A TOML file of settings, which keywords override.
        progress: Called with each progress event and warning.

    Returns:
        The predictions, in your own ids and labels. With `out` they stream to that file, and
        otherwise they are in `table`. With `labels`, `evaluation` says how good they were.

    Example:
        >>> scores = polyprep.predict("runs/shop", store="next-week.zarr").to_pandas()
        >>> polyprep.predict("runs/shop", labels="later.csv").evaluation.score
    """

def report(
    run: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    baseline: bool | None = True,
    memory: str | int | None = None,
    out: str | os.PathLike[str] | None = None,
    scratch: str | os.PathLike[str] | None = None,
    store: str | os.PathLike[str] | None = None,
    threads: int | None = None,
) -> ReportResult:
    """Write a finished run's results as one HTML page, which needs no other file.

    If the run's store is at hand, the page also has the columns that mattered, and the score of a
    model that is trained for it without the graph. The other keywords are the flags of
    `polyprep report`.

    Args:
        run: A run folder, or the result of `train`.
        config: A TOML file of settings, which keywords override.
        progress: Called with each progress event and warning.

    Example:
        >>> polyprep.report("runs/shop", out="shop.html")
    """

def reproduce_classification(
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    data_dir: str | os.PathLike[str] | None = None,
    datasets: Names | None = "chameleon,squirrel,actor,citeseer,pubmed",
    device: Literal["auto", "cpu", "cuda"] | None = "auto",
    models: Names | None = "optbasis,favard",
    out: str | os.PathLike[str] | None = "runs/reproduce",
    overwrite: bool | None = False,
    runs: int | None = 5,
    threads: int | None = None,
) -> ClassificationResult:
    """Measure the published table of node classification again.

    Each model is trained on balanced splits of each data set, and finished runs are reused.

    Args:
        config: A TOML file of settings, which keywords override.
        progress: Called with each progress event and warning.
        **options: The flags of `polyprep reproduce classification`, with underscores.

    Example:
        >>> result = polyprep.reproduce_classification(datasets="chameleon", runs=3)
        >>> [each.reached for each in result.comparisons]
    """

def reproduce_regression(
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    data_dir: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = "runs/reproduce",
    threads: int | None = None,
) -> RegressionResult:
    """Learn 60 three-channel image filters in five bases, and draw the convergence curves.

    Args:
        config: A TOML file of settings, which keywords override.
        progress: Called with each progress event and warning.
        **options: The flags of `polyprep reproduce regression`, with underscores.

    Example:
        >>> polyprep.reproduce_regression(out="runs/reproduce").mse["optbasis"]
    """

def train(
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    alpha: Literal["auto", "channel", "shared", "pagerank"] | None = None,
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
    label_column: Names | None = None,
    labels: Data | None = None,
    layers: int | None = None,
    leaf_rows: int | None = None,
    learning_rate: float | None = None,
    leaves: int | None = None,
    max_columns: int | None = None,
    memory: str | int | None = None,
    metric: Literal["accuracy", "roc-auc", "average-precision", "f1", "rmse", "mae"] | None = None,
    model: Literal["mlp", "trees", "spreading", "blend"] | None = "mlp",
    order: int | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool | None = False,
    patience: int | None = None,
    runs: int | None = 1,
    scratch: str | os.PathLike[str] | None = None,
    seed: int | None = 0,
    self_training: int | None = None,
    separator: str | None = None,
    split: Literal["default", "balanced", "random", "time", "public"] | None = "default",
    split_column: Names | None = None,
    splits: Data | None = None,
    store: str | os.PathLike[str] | None = None,
    task: Literal["binary", "multiclass", "multilabel", "regression"] | None = None,
    threads: int | None = None,
    threshold: str | float | None = None,
    top_k: ValueList | None = None,
    tree_learning_rate: float | None = None,
    unknown_ids: Literal["error", "drop"] | None = "error",
    unlabeled: ValueList | None = None,
    view_dropout: float | None = None,
    views: Names | None = None,
    weight_decay: float | None = None,
) -> TrainResult:
    """Train a model on a store, or carry on where the same call was interrupted.

    Args:
        config: A TOML file, whose `[train]` table gives settings. Keywords override it.
        progress: Called with each notice and each step forward.
        **options: The flags of `polyprep train`, with underscores: `store`, `model`, `split`,
            `runs`, `out` and the rest.

    Returns:
        The scores and the run folder. It can be passed to `predict`, `report` and `load_run`.

    Example:
        >>> result = polyprep.train(store="stores/cora.zarr", model="blend", runs=3)
        >>> result.valid, result.test
    """

def train_full(
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    categorical: Names | None = None,
    class_weight: Literal["none", "balanced"] | None = "none",
    data_dir: str | os.PathLike[str] | None = None,
    dataset: str | None = None,
    date_format: str | None = None,
    dates: Names | None = None,
    decimal: str | None = "auto",
    device: Literal["auto", "cpu", "cuda"] | None = "auto",
    dropout: float | None = None,
    edge_columns: Names | None = None,
    edge_type_column: str | None = None,
    edges: Data | None = None,
    encoding: str | None = "utf-8",
    epochs: int | None = None,
    escape: str | None = None,
    exclude_columns: Names | None = None,
    favard_learning_rate: float | None = None,
    favard_weight_decay: float | None = None,
    feature_columns: Names | None = None,
    feature_dtype: Literal["float16", "float32", "float64"] | None = "float32",
    feature_width: int | None = None,
    features: Data | None = None,
    filter_learning_rate: float | None = None,
    filter_weight_decay: float | None = None,
    first_id: int | None = None,
    graph: str | os.PathLike[str] | None = None,
    header: str | None = "auto",
    hidden: int | None = None,
    id_column: str | None = None,
    input_dropout: float | None = None,
    label_column: Names | None = None,
    label_delay: Duration | None = None,
    labels: Data | None = None,
    learning_rate: float | None = None,
    links: Names | None = None,
    max_categories: int | None = 32,
    memory: str | int | None = None,
    metric: Literal["accuracy", "roc-auc", "average-precision", "f1", "rmse", "mae"] | None = None,
    missing: Literal["error", "zero", "mean", "indicator"] | None = "error",
    missing_values: ValueList | None = None,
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
    row_columns: Names | None = None,
    row_ids: Names | None = None,
    runs: int | None = 1,
    seed: int | None = 0,
    separator: str | None = None,
    source_column: str | None = None,
    split: Literal["default", "balanced", "random", "time", "public"] | None = "default",
    split_column: Names | None = None,
    splits: Data | None = None,
    target_column: str | None = None,
    target_type: str | None = None,
    task: Literal["binary", "multiclass", "multilabel", "regression"] | None = None,
    text: Names | None = None,
    text_channels: int | None = 64,
    threads: int | None = None,
    threshold: str | float | None = None,
    time_column: str | None = None,
    time_from: str | os.PathLike[str] | None = None,
    top_k: ValueList | None = None,
    transform: Literal["none", "standardize", "row-normalize", "log"] | None = None,
    unknown_ids: Literal["error", "drop"] | None = "error",
    unlabeled: ValueList | None = None,
    until: Time | None = None,
    weight_column: str | None = None,
    weight_decay: float | None = None,
) -> TrainResult:
    """Train a GNN on a graph that fits in memory, with the whole graph at every step.

    Finished seeds are kept, so the same call carries on after an interruption.

    Args:
        config: A TOML file of settings, which keywords override.
        progress: Called with each progress event and warning.
        **options: The flags of `polyprep train-full`, with underscores.

    Returns:
        The scores and the run folder, which `report` takes.

    Example:
        >>> polyprep.train_full(dataset="chameleon", model="favard", split="balanced").test
    """

def tune(
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    alpha: Literal["auto", "channel", "shared", "pagerank"] | None = None,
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
    label_column: Names | None = None,
    labels: Data | None = None,
    layers: int | None = None,
    leaf_rows: int | None = None,
    learning_rate: float | None = None,
    leaves: int | None = None,
    max_columns: int | None = None,
    memory: str | int | None = None,
    metric: Literal["accuracy", "roc-auc", "average-precision", "f1", "rmse", "mae"] | None = None,
    model: Literal["mlp", "trees", "spreading", "blend"] | None = "mlp",
    order: int | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool | None = False,
    patience: int | None = None,
    runs: int | None = 1,
    scratch: str | os.PathLike[str] | None = None,
    seed: int | None = 0,
    self_training: int | None = None,
    separator: str | None = None,
    split: Literal["default", "balanced", "random", "time", "public"] | None = "default",
    split_column: Names | None = None,
    splits: Data | None = None,
    store: str | os.PathLike[str] | None = None,
    task: Literal["binary", "multiclass", "multilabel", "regression"] | None = None,
    threads: int | None = None,
    threshold: str | float | None = None,
    top_k: ValueList | None = None,
    tree_learning_rate: float | None = None,
    trials: int | None = 40,
    unknown_ids: Literal["error", "drop"] | None = "error",
    unlabeled: ValueList | None = None,
    view_dropout: float | None = None,
    views: Names | None = None,
    weight_decay: float | None = None,
) -> TuneResult:
    """Search for settings of `train` by their validation scores, and write the best as a config.

    Finished trials are kept beside `out`, so the same call carries on, and a larger `trials`
    extends the search.

    Args:
        config: A TOML file, whose `[tune]` table gives settings. Keywords override it.
        progress: Called with each notice and each finished trial.
        **options: The flags of `polyprep tune`, with underscores. A model setting that is given
            is held fixed.

    Example:
        >>> found = polyprep.tune(store="stores/cora.zarr", trials=20, out="cora.toml")
        >>> polyprep.train(config=found.config)
    """
