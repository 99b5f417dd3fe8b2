"""Polynomial graph bases for graphs far larger than memory, and models that train on them.

The names in `__all__`, and those of `polyprep.nn`, are the public interface. They load on first
use, so that the command line starts quickly and precompute never imports torch. Editors and mypy
read their signatures from __init__.pyi.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "DamagedStoreError": "core.errors",
    "InputError": "core.errors",
    "LoadedRun": "apply.scoring.model",
    "PolyprepError": "core.errors",
    "Store": "store.reader",
    "StoreDataset": "models.batches.dataset",
    "UnknownIdError": "apply.scoring.index",
    "clean": "engine.maintenance.clean",
    "datasets": "inputs.named.catalog",
    "demo": "apply.demo",
    "explain": "apply.explaining.explain",
    "export": "apply.exporting.export",
    "load_run": "apply.scoring.model",
    "open_store": "store.reader",
    "precompute": "engine.precompute",
    "predict": "apply.prediction.predict",
    "report": "apply.reporting.page",
    "reproduce_classification": "paper.reproduction.classification",
    "reproduce_regression": "paper.reproduction.regression",
    "status": "engine.maintenance.status",
    "train": "models.train",
    "train_full": "paper.fullgraph.train",
    "tune": "models.tune",
    "verify": "engine.maintenance.verify",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'polyprep' has no attribute {name!r}")
    from polyprep.settings.signatures import spell_out_options

    value = getattr(import_module(f"polyprep.{_HOMES[name]}"), name)
    spell_out_options(value)
    return value


def __dir__() -> list[str]:
    return __all__
