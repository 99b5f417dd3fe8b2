"""A store as a torch dataset, for users' own models."""

import os
from collections.abc import Iterator
from dataclasses import fields
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info

from polyprep.core.errors import InputError
from polyprep.core.events import quiet
from polyprep.inputs.labels import ROLES
from polyprep.inputs.streams import Split
from polyprep.models.learning.examples import Examples
from polyprep.models.learning.inputs import Input
from polyprep.models.learning.memory import Headroom, scratch_folder
from polyprep.models.learning.splits import Rows
from polyprep.models.mlp.placement import place_rows
from polyprep.models.mlp.rows import Wanted
from polyprep.models.mlp.sampler import Sampler
from polyprep.models.mlp.streaming import SharedScratchFile
from polyprep.settings.inputs import LabelSettings
from polyprep.settings.train import TrainSettings
from polyprep.store.reader import Store, open_store

_OPTIONS = {"split", "seed", "task", "memory", "scratch", *(f.name for f in fields(LabelSettings))}


class StoreDataset(IterableDataset[tuple[Tensor, Tensor]]):
    """Batches `(x, y)` of one part of a store. Iterating once visits each row once.

    `x` is float32 (rows, order+1, channels) and holds g_k(P)x; the stored basis is scaled so that
    x[:, 0] is the features. `y` is int64 (rows,) class numbers, or else float32 (rows, columns).
    With `part="all"`, `y` is each row's number in the store, and no labels are needed.

    Rows are held in RAM or streamed from `scratch`, as `memory` allows. Training rows are shuffled
    unless `shuffle` says otherwise. `options` are those of `train` that choose rows and labels
    (split, seed, labels, splits, task), and memory and scratch.
    """

    def __init__(
        self,
        store: str | os.PathLike[str],
        part: Literal["train", "valid", "test", "all"] = "train",
        *,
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
        opened = open_store(store)
        view = opened.spectral_view()
        stored = view.polynomials.up_to(view.order if order is None else order)
        same = basis in (None, opened.basis)
        self._change = torch.tensor(
            stored.sizes if same else stored.coordinates(str(basis))
        ).float()
        self.rows, self._targets = _choose_rows(opened, part, settings)
        self._shuffle, self._epoch = part == "train" if shuffle is None else shuffle, 0
        every, none = np.arange(len(self.rows)), self.rows[:0]
        split = Split(every, none, none) if self._shuffle else Split(none, every, none)
        self._sampler = Sampler.of(split, batch_size, settings.seed)
        wanted = Wanted([Input(view, stored.order + 1)], self.rows, quiet)
        copies = 6 * 4 * min(batch_size, len(every)) * stored.gamma.size
        room = Headroom.measure(settings), scratch_folder(settings, opened)
        self._source = place_rows(
            wanted, torch.device("cpu"), *room, batch_size, copies, SharedScratchFile
        )
        self._source.prepare(self._sampler)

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
            yield (
                self._terms(batch.values[0].index_select(0, batch.places)),
                self._targets[batch.rows],
            )

    def close(self) -> None:
        """Free the rows, or their copy on disk."""
        self._source.close()

    def _terms(self, vectors: Tensor) -> Tensor:
        if self._change.ndim == 2:
            return vectors.float().mul_(self._change)
        return torch.einsum("njc,kjc->nkc", vectors.float(), self._change).contiguous()


def _choose_rows(store: Store, part: str, settings: TrainSettings) -> tuple[Rows, Tensor]:
    if part == "all":
        return np.arange(store.rows), torch.arange(store.rows)
    if part not in ROLES:
        raise InputError(f"The part must be one of {', '.join(ROLES)} or all, not {part!r}.")
    examples = Examples.load(store, settings, quiet)
    chosen = getattr(examples.split(settings, settings.seed), part)
    labels = torch.from_numpy(examples.labels[chosen])
    return examples.rows[chosen], labels[:, 0].long() if examples.info.classes else labels
