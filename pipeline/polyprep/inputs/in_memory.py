"""A whole input in memory, for models that need the full graph at every step."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress, quiet
from polyprep.core.files import Location
from polyprep.core.sizes import format_size, memory_budget
from polyprep.inputs.arrays.staging import require_positions
from polyprep.inputs.labels import LabelInfo
from polyprep.inputs.locate import locate
from polyprep.inputs.named.catalog import find_dataset
from polyprep.inputs.named.raw import data_root
from polyprep.inputs.source import Source
from polyprep.inputs.streams import EdgeStream
from polyprep.inputs.workspace import Workspace
from polyprep.settings.inputs import InputSettings
from polyprep.settings.precompute import Transform


@dataclass(frozen=True, kw_only=True)
class InMemory:
    name: str
    dataset: str | None
    edges: NDArray[np.int64]  # (2, E), as the input has them
    weights: NDArray[np.float32] | None
    features: NDArray[np.float32]  # (N, d), before `transform`
    channel_names: tuple[str, ...] | None
    transform: Transform
    labels: NDArray[Any] | None  # (N, columns), as `LabelStream.dtype`
    label_info: LabelInfo | None
    splits: NDArray[np.int8] | None  # (N, S) roles


def load_graph(
    settings: InputSettings,
    progress: Progress = quiet,
    admit: Callable[[Source], None] | None = None,
) -> InMemory:
    """Read and check the input. `admit` sees its shape first, and may refuse it."""
    inputs, budget = locate(settings), memory_budget(None)
    _refuse_futile_download(settings, budget)
    with tempfile.TemporaryDirectory(prefix="polyprep-") as folder:
        scratch = Path(folder)
        source = inputs.open(Workspace(Location.of(scratch / "shared"), scratch, budget, progress))
        _require_plain(source, inputs.name)
        if admit is not None:
            admit(source)
        _require_memory(
            inputs.name, source.nodes, source.edges.count, source.features.channels, budget
        )
        for note in source.notes:
            progress(Notice(note))
        edges, weights = _edges(source.edges, source.nodes)
        labels, nodes = source.labels, source.nodes
        return InMemory(
            name=inputs.name,
            dataset=inputs.dataset,
            edges=edges,
            weights=weights,
            features=_features(source, scratch),
            channel_names=source.features.channel_names,
            transform=inputs.transform,
            labels=labels.read(nodes) if labels else None,
            label_info=labels.info if labels else None,
            splits=source.splits.all_roles(nodes) if source.splits else None,
        )


def _require_plain(source: Source, name: str) -> None:
    counts = {"node types": len(source.types), "relations": len(source.relations)}
    if several := [f"{count} {kind}" for kind, count in counts.items() if count > 1]:
        fact = f"has {' and '.join(several)}"
    elif source.relations[0].directed:
        fact = "keeps its edges' direction"
    elif source.rows is not None:
        fact = "has dated rows"
    elif source.target.features is None:
        fact = "has no --features"
    else:
        return
    raise InputError(
        f"{name} {fact}, and train-full takes one undirected graph with features. Use "
        "`polyprep precompute` and then `polyprep train`."
    )


def _refuse_futile_download(settings: InputSettings, budget: int) -> None:
    if settings.dataset is not None and not settings.dataset.startswith("generated"):
        dataset = find_dataset(settings.dataset)
        if dataset.size and not dataset.raw.find(data_root(settings.data_dir)).is_complete():
            _require_memory(dataset.name, *dataset.size, budget)


def _require_memory(name: str, nodes: int, edges: int, channels: int, budget: int) -> None:
    needed = 2 * (16 * edges + 4 * nodes * channels)  # the batches, and then their join
    if needed > budget:
        raise InputError(
            f"Loading {name} whole needs {format_size(needed)}, and {format_size(budget)} of "
            "memory is free. Use `polyprep precompute` and then `polyprep train`, which stream it."
        )


def _edges(stream: EdgeStream, nodes: int) -> tuple[NDArray[np.int64], NDArray[np.float32] | None]:
    edges, start = np.empty((2, stream.count), np.int64), 0
    weights = np.empty(stream.count if stream.weighted else 0, np.float32)
    for batch in stream.batches(0, stream.count):
        span = slice(start, start := start + len(batch.sources))
        for row, ends in zip(edges, batch[:2], strict=True):
            require_positions(ends, nodes, stream.name)
            row[span] = ends
        if batch.weights is not None:
            weights[span] = batch.weights
            stream.check_weights(weights[span], span.start)
    return edges[:, :start], weights[:start] if stream.weighted else None


def _features(source: Source, scratch: Path) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        batches = source.features.batches(0, source.nodes, scratch)
        features = np.concatenate(list(batches), dtype=np.float32)
    if not (finite := np.isfinite(features)).all():
        row, column = np.unravel_index(finite.argmin(), finite.shape)
        raise InputError(
            f"{source.features.name} has {features[row, column]} in row {row}, column {column}. "
            "Features must be finite float32 numbers: fill it in, or leave the column out."
        )
    return features
