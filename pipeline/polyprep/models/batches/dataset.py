"""A store as a torch dataset, for users' own models."""

import os
import uuid
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info

from polyprep.core.arrays import Positions
from polyprep.core.errors import InputError
from polyprep.core.events import quiet
from polyprep.core.files import Location
from polyprep.inputs.labels import ROLES
from polyprep.inputs.streams import Split
from polyprep.models.batches.placement import place_rows
from polyprep.models.batches.rows import RowRequest
from polyprep.models.batches.sampler import Sampler
from polyprep.models.batches.streaming import SharedScratchFile
from polyprep.models.learning.examples import Examples, store_with_labels
from polyprep.models.learning.inputs import Input
from polyprep.models.learning.leaks import refuse_leaks
from polyprep.models.learning.memory import Headroom, scratch_folder
from polyprep.settings.inputs import LabelSettings
from polyprep.settings.train import TrainSettings
from polyprep.store.folder import StoreFolder
from polyprep.store.views import View

_OPTIONS = {"split", "seed", "task", "memory", "scratch", *(f.name for f in fields(LabelSettings))}


class StoreDataset(IterableDataset[tuple[Tensor, Tensor]]):
    """One view of a store as batches `(x, y)`, for a model of your own.

    Iterating once visits each row once. Rows are held in RAM or streamed from `scratch`, as
    `memory` allows. `x` is float32 (rows, terms, channels). `y` is int64 (rows,) class numbers, or
    else float32 (rows, columns).

    Args:
        store: The store's folder or URL.
        part: Which rows of the split. With "all", `y` is each row's number in the store, and no
            labels are needed.
        view: Its name. Default: the spectral view, or else the first. A label view is made of this
            split's training labels alone.
        basis: For a spectral view, `x[:, k]` is then g_k(P)x. The stored basis, which is the
            default, is scaled so that `x[:, 0]` is the features.
        order: The last term of a spectral view. Default: all that are stored.
        batch_size: The most rows in a batch.
        shuffle: Default: only the training rows.
        **options: As for `train`: split, seed, labels, splits, task, memory and scratch.

    Attributes:
        rows: The rows' numbers in the store. Unshuffled batches come in this order.

    Example:
        >>> for x, y in polyprep.StoreDataset("stores/cora.zarr", basis="chebyshev", order=4):
        ...     loss = criterion(model(x), y)
    """

    def __init__(
        self,
        store: str | os.PathLike[str],
        part: Literal["train", "valid", "test", "all"] = "train",
        *,
        view: str | None = None,
        basis: str | None = None,
        order: int | None = None,
        batch_size: int = 1024,
        shuffle: bool | None = None,
        **options: Any,
    ) -> None:
        if unused := sorted(options.keys() - _OPTIONS):
            raise InputError(
                f"StoreDataset takes no {unused[0]}. Its options are {', '.join(sorted(_OPTIONS))}."
            )
        settings = TrainSettings.load(basis=basis, order=order, batch_size=batch_size, **options)
        opened = StoreFolder.open(store)
        scratch = scratch_folder(settings, opened)
        self._shuffle, self._epoch = part == "train" if shuffle is None else shuffle, 0
        cache = scratch / f"polyprep-labels-{uuid.uuid4().hex}"
        try:
            self.rows, self._targets, chosen = _choose_rows(opened, view, part, settings, cache)
            self._change = _change_of_basis(chosen, basis, order)
            every, none = np.arange(len(self.rows)), self.rows[:0]
            split = Split(every, none, none) if self._shuffle else Split(none, every, none)
            self._sampler = Sampler.of(split, batch_size, settings.seed)
            request = RowRequest([Input(chosen, terms := len(self._change))], self.rows, quiet)
            copies = 6 * 4 * min(batch_size, len(every)) * terms * chosen.channels
            where = torch.device("cpu"), Headroom.measure(settings), scratch
            self._source = place_rows(request, *where, batch_size, copies, SharedScratchFile)
            self._source.prepare(self._sampler)
        finally:
            Location.of(cache).remove()  # the rows have been copied

    def __len__(self) -> int:
        """The number of batches."""
        return self._sampler.steps + len(self._sampler.valid)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        self._epoch += 1
        # A DataLoader's workers share a seed. Each epoch they get a new one and a fresh copy of
        # this object, unless they are persistent and keep both.
        worker = get_worker_info()
        epoch = self._epoch + (0 if worker is None else worker.seed - worker.id)
        plan = self._sampler.epoch(epoch) if self._shuffle else self._sampler.valid
        share = plan if worker is None else plan[worker.id :: worker.num_workers]
        for batch in self._source.batches(self._sampler, share):
            vectors = batch.values[0].index_select(0, batch.places)
            yield self._terms(vectors), self._targets[batch.rows]

    def close(self) -> None:
        """Free the rows, or their copy on disk."""
        self._source.close()

    def _terms(self, vectors: Tensor) -> Tensor:
        if self._change.ndim == 2:
            return vectors.float().mul_(self._change)
        return torch.einsum("njc,kjc->nkc", vectors.float(), self._change).contiguous()


def _change_of_basis(view: View, basis: str | None, order: int | None) -> Tensor:
    """A factor for each term and channel, or for another basis a matrix for each channel."""
    if view.polynomials is None:
        return torch.ones(1, 1)
    stored = view.polynomials.up_to(view.order if order is None else order)
    is_stored = basis is None or basis == stored.basis
    return torch.tensor(stored.sizes if is_stored else stored.coordinates(str(basis))).float()


def _choose_rows(
    store: StoreFolder, name: str | None, part: str, settings: TrainSettings, cache: Path
) -> tuple[Positions, Tensor, View]:
    """The rows, their `y`, and the view to read. One that the store lacks is made in `cache`."""
    view = store.view(name)
    if part not in (*ROLES, "all"):
        raise InputError(f"The part must be one of {', '.join(ROLES)} or all, not {part!r}.")
    if part != "all" or view.uses_labels:
        examples = Examples.load(store, settings, quiet)
        split = examples.split(settings, settings.seed)
        refuse_leaks(examples, [view.name], [split])
    if view.uses_labels:
        training = examples.training_labels(split)
        view = store_with_labels(store, training, cache, settings, quiet).view(view.name)
    if part == "all":
        return np.arange(store.rows), torch.arange(store.rows), view
    labels = torch.from_numpy(examples.labels[chosen := getattr(split, part)])
    return examples.rows[chosen], labels[:, 0].long() if examples.info.classes else labels, view
