"""`polyprep train-full`: a GNN on a graph that fits in memory."""

import os
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import Advance, Notice, Progress, quiet
from polyprep.core.sizes import memory_budget
from polyprep.inputs.in_memory import InMemory, load_graph
from polyprep.inputs.streams import Source
from polyprep.inputs.transforms import apply_transform
from polyprep.models.learning.devices import borrow_torch, choose_device
from polyprep.models.learning.evaluation import evaluate
from polyprep.models.learning.protocol import settle_protocol
from polyprep.models.learning.splits import choose_split
from polyprep.models.learning.tasks import as_task
from polyprep.nn import PolynomialFilter
from polyprep.nn.bases import find_basis
from polyprep.paper.fullgraph import pyg_layers
from polyprep.paper.fullgraph.fitting import FullGraphFit, graph_tensors
from polyprep.paper.fullgraph.memory_budget import WAY_OUT, require_memory
from polyprep.paper.fullgraph.models import WITH_ORDER
from polyprep.paper.fullgraph.recipes import choose_recipe
from polyprep.runs import saving
from polyprep.runs.checksums import pack_arrays
from polyprep.runs.filters import Filter
from polyprep.runs.models import EVALUATION, MODEL, SavedModel
from polyprep.runs.reader import RunFolder
from polyprep.runs.records import FULL_GRAPH, RunRecord, TrainResult
from polyprep.settings.train_full import TrainFullSettings


def train_full(
    *, config: str | os.PathLike[str] | None = None, progress: Progress = quiet, **options: Any
) -> TrainResult:
    """Train a GNN on a graph that fits in memory, with the whole graph at every step.

    Finished seeds are kept, so the same call carries on after an interruption. The other keywords
    are the flags of `polyprep train-full`.

    Args:
        config: A TOML file of settings, which keywords override.
        progress: Called with each progress event and warning.

    Returns:
        The scores and the run folder, which `report` takes.

    Example:
        >>> polyprep.train_full(dataset="chameleon", model="favard", split="balanced").test
    """
    settings = TrainFullSettings.load(config, **options)
    return train_on(load_checked(settings, progress), settings, progress)


def load_checked(settings: TrainFullSettings, progress: Progress) -> InMemory:
    """Load the graph, unless the model cannot be trained on it here."""
    choose_device(settings.device)
    if settings.model in pyg_layers.LAYERS:
        pyg_layers.require_pyg(settings.model)
    budget = memory_budget(settings.memory)

    def admit(source: Source) -> None:
        if source.labels is None:
            raise InputError("The graph has no labels to train on. Give --labels.")
        require_memory(source, settings, budget)

    return load_graph(settings, progress, admit)


def train_on(data: InMemory, settings: TrainFullSettings, progress: Progress) -> TrainResult:
    assert data.labels is not None
    assert data.label_info is not None
    labels, info = as_task(data.labels, data.label_info, settings.task)
    recipe = choose_recipe(settings, data.dataset, data.transform)
    device, name = choose_device(settings.device), f"{data.name}-{recipe.model}"
    scorer, seeds, _ = settle_protocol(name, settings, labels, info, data.splits, progress)
    _warn_of_unused(data, settings, progress)
    record = RunRecord(
        command="train-full",
        model=FULL_GRAPH,
        name=name,
        settings=saving.recorded_settings(settings, recipe.recorded()),
        decisions=saving.recorded_decisions(settings),
        inputs=_fingerprints(data),
        labels=info,
        metric=scorer.metric,
        seeds=seeds,
    )
    with (
        borrow_torch(device, settings.threads, WAY_OUT),
        saving.start_run(settings, record, {}, progress) as run,
    ):
        features = apply_transform(data.features, recipe.transform)
        graph = graph_tensors(features, data.edges, data.weights, device)
        targets = torch.tensor(labels, device=device)
        for seed in seeds:
            if not run.is_finished(seed):
                split = choose_split(settings, seed, labels, info, data.splits)
                torch.manual_seed(seed)
                fit = FullGraphFit(recipe, scorer, graph, targets, split, settings.class_weight)
                _train_seed(run, seed, fit, progress)
        return run.result()


def _train_seed(run: RunFolder, seed: int, fit: FullGraphFit, progress: Progress) -> None:
    stopping, split = fit.stopping, fit.split
    for epoch in fit.epochs():
        total = epoch.epoch if stopping.finished else stopping.epochs
        best = f"best validation {stopping.best.valid:.4f}"
        progress(Advance(f"{run.record.name}, seed {seed}", epoch.epoch, total, "epochs", best))
    valid_scores = fit.evaluate(split.valid)[2]
    test_scores = fit.evaluate(split.test)[2] if len(split.test) else None
    found = evaluate(fit.scorer, fit.labels.numpy(force=True), split, valid_scores, test_scores)
    state = fit.model.state_dict() | fit.objective.state_dict(prefix="objective.")
    model = SavedModel(
        files={MODEL: pack_arrays({name: value.cpu().numpy() for name, value in state.items()})},
        history=stopping.history,
        best_epoch=stopping.best.epoch,
        filter=_learned_filter(fit.model),
    )
    scores = {"seed": seed, "valid": stopping.best.valid} | found.summary
    run.seed(seed).finish(model, scores, {EVALUATION: found.arrays})


def _warn_of_unused(data: InMemory, settings: TrainFullSettings, progress: Progress) -> None:
    if settings.order is not None and settings.model not in WITH_ORDER:
        progress(Notice(f"The {settings.model} model has no --order.", warning=True))
    if data.weights is not None and settings.model in pyg_layers.UNWEIGHTED:
        progress(Notice(f"The {settings.model} model ignores edge weights.", warning=True))


def _learned_filter(model: torch.nn.Module) -> Filter | None:
    """OptBasis has none to save: its polynomials depend on the hidden signal."""
    for layer in model.modules():
        if isinstance(layer, PolynomialFilter) and not find_basis(layer.basis).adaptive:
            alpha, parameters = layer.polynomial()
            return Filter(layer.basis, _array(alpha), {k: _array(v) for k, v in parameters.items()})
    return None


def _array(value: Any) -> NDArray[np.float64]:
    return torch.as_tensor(value).detach().cpu().double().numpy()


def _fingerprints(data: InMemory) -> dict[str, str]:
    parts = {
        "the edges": data.edges,
        "the edge weights": data.weights,
        "the features": data.features,
        "the labels": data.labels,
        "the splits": data.splits,
    }
    return {name: saving.digest(array) for name, array in parts.items()}
