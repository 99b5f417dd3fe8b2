"""Names that options choose from, kept apart from their code so that `--help` loads none of it."""

from typing import Literal

Precision = Literal["single", "half"]
Processor = Literal["cpu", "cuda"]
Device = Literal["auto", "cpu", "cuda"]  # what --device asks for; auto becomes a `Processor`
TaskName = Literal["binary", "multiclass", "multilabel", "regression"]
Metric = Literal["accuracy", "roc-auc", "average-precision", "f1", "rmse", "mae"]
ERROR_METRICS = "rmse", "mae"  # lower is better

# Each is a folder of models/, whose trainer.py names its `TRAINER`.
ModelKind = Literal["mlp", "trees", "spreading", "blend"]

BasisName = Literal[
    "optbasis",
    "favard",
    "monomial",
    "chebyshev",
    "chebyshev-interp",
    "legendre",
    "jacobi",
    "bernstein",
]

ModelName = Literal[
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
