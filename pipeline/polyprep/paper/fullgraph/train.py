"""`polyprep train-full`: a GNN on a graph that fits in memory."""

import os
from typing import Any

import torch

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress, quiet
from polyprep.core.sizes import MIB, format_size, memory_budget
from polyprep.inputs.in_memory import InMemory, load_graph
from polyprep.inputs.named.catalog import canonical_name
from polyprep.inputs.source import Source
from polyprep.inputs.transforms import apply_transform
from polyprep.models.learning.devices import borrow_torch, choose_device
from polyprep.models.learning.evaluation import evaluate
from polyprep.models.learning.protocol import settle_protocol
from polyprep.models.learning.splits import choose_split
from polyprep.models.learning.tasks import as_task
from polyprep.nn.shifts import MAX_ENTRIES
from polyprep.paper.fullgraph import pyg_layers
from polyprep.paper.fullgraph.fitting import fit, graph_tensors
from polyprep.paper.fullgraph.models import WITHOUT_ORDER
from polyprep.paper.fullgraph.recipes import FullGraphRecipe, choose_recipe
from polyprep.runs import saving
from polyprep.runs.files import EVALUATION, input_fingerprint
from polyprep.runs.records import FULL_GRAPH, Outcome, RunRecord, TrainResult
from polyprep.settings.train_full import TrainFullSettings

_WAY_OUT = "Use `polyprep precompute` and then `polyprep train`, which never hold the whole graph."


def train_full(
    *, config: str | os.PathLike[str] | None = None, progress: Progress = quiet, **options: Any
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
        _require_memory(source, settings, budget)

    return load_graph(settings, progress, admit)


def train_on(data: InMemory, settings: TrainFullSettings, progress: Progress) -> TrainResult:
    assert data.labels is not None
    assert data.label_info is not None
    labels, info = as_task(data.labels, data.label_info, settings.task)
    recipe = choose_recipe(settings, data.dataset, data.transform)
    device, name = choose_device(settings.device), f"{data.name}-{recipe.model}"
    scorer, seeds, _ = settle_protocol(data.name, settings, progress, labels, info, data.splits)
    _warn_of_unused(data, settings, progress)
    record = RunRecord(
        command="train-full",
        model=FULL_GRAPH,
        name=name,
        settings=saving.recorded_settings(settings, recipe.as_dict()),
        decisions=saving.recorded_decisions(settings),
        inputs=_fingerprints(data),
        labels=info,
        metric=scorer.metric,
        seeds=seeds,
    )
    with (
        borrow_torch(device, settings.threads, _WAY_OUT),
        saving.start_run(settings, record, None, progress) as run,
    ):
        features = apply_transform(data.features, recipe.transform)
        graph = graph_tensors(features, data.edges, data.weights, device)
        for seed in seeds:
            if (folder := run.seed(seed)).is_finished:
                continue
            split = choose_split(settings, seed, labels, info, data.splits)
            torch.manual_seed(seed)
            weight, title = settings.class_weight, f"{name}, seed {seed}"
            fitted = fit(recipe, graph, labels, split, scorer, weight, title, progress)
            outcome, kept = evaluate(fitted, scorer, labels, split)
            folder.finish(fitted, Outcome(seed=seed) | outcome, {EVALUATION: kept})
        return run.result()


def _require_memory(source: Source, settings: TrainFullSettings, budget: int) -> None:
    named = settings.dataset is not None and not settings.dataset.startswith("generated")
    dataset = canonical_name(settings.dataset or "") if named else None
    recipe = choose_recipe(settings, dataset, "none")
    nodes, edges = source.nodes, source.edges.count
    needed = _projected_bytes(nodes, edges, source.features.channels, recipe)
    if needed > budget:
        raise InputError(
            f"Training {recipe.model} on all {nodes:,} nodes and {edges:,} edges at once needs "
            f"about {format_size(needed)}, and --memory allows {format_size(budget)}. {_WAY_OUT}"
        )
    if 4 * edges + nodes > MAX_ENTRIES:
        raise InputError(f"{edges:,} edges are too many for a full-graph model. {_WAY_OUT}")


def _projected_bytes(nodes: int, edges: int, channels: int, recipe: FullGraphRecipe) -> int:
    """The peak of one training run on the CPU, from the input's edges, before they are mirrored."""
    hops = {"optbasis": recipe.order, "chebnet": 3 * recipe.order, "sage-lstm": 200}
    activations = 4 * nodes * recipe.hidden * (20 + hops.get(recipe.model, 0))
    messages = 4 * 2 * edges * recipe.hidden * 6 if recipe.model in pyg_layers.LAYERS else 0
    # Sorting the mirrored edges takes several int64 and float64 copies of them.
    return 600 * MIB + 24 * nodes * channels + 450 * edges + activations + messages


def _warn_of_unused(data: InMemory, settings: TrainFullSettings, progress: Progress) -> None:
    if settings.order is not None and settings.model in WITHOUT_ORDER:
        progress(Notice(f"The {settings.model} model has no --order.", warning=True))
    if data.weights is not None and settings.model in pyg_layers.UNWEIGHTED:
        progress(Notice(f"The {settings.model} model ignores edge weights.", warning=True))


def _fingerprints(data: InMemory) -> dict[str, str]:
    parts = {
        "the edges": data.edges,
        "the edge weights": data.weights,
        "the features": data.features,
        "the labels": data.labels,
        "the splits": data.splits,
    }
    return {name: input_fingerprint(array) for name, array in parts.items()}
