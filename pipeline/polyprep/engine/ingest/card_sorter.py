"""The graph stage's sort on a GPU: a run, or a range of rows, at a time.

The card orders the keys and drops their repeats. Weights are joined on the host, whose order of
adding fixes their bits. The first run and the first range are compared with the CPU's.
"""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from polyprep.engine.ingest.costs import CARD_SORTS_AT_ONCE
from polyprep.engine.ingest.sorted_runs import Parts
from polyprep.engine.ingest.sorter import Sorter, as_rows, joined
from polyprep.engine.ingest.spill import Merged
from polyprep.views.backends.cuda import card
from polyprep.views.backends.spot_check import card_at_fault
from polyprep.views.backends.transfers import download, explaining_no_memory, upload

_TURNS = threading.Semaphore(CARD_SORTS_AT_ONCE)
_LARGEST = 2**63 - 1  # torch has signed keys, so rows and columns must be below 2³¹


@dataclass(frozen=True)
class CardSorter(Sorter):
    holds_runs: bool  # whether runs without weights stay on the card until they are merged

    def sort_run(self, number: int, parts: Parts) -> Parts:
        with _TURNS, explaining_no_memory():
            run = _ordered(_on_card(parts))
            run = run if self.holds_runs and len(run) == 1 else _on_host(run)
        run = self.join_repeats(run) if len(run) > 1 else run
        if number == 0:
            _confirm(_on_host(run), Sorter(self.adds_repeats).sort_run(number, parts))
        return run

    def merge(self, number: int, pieces: list[Parts], low: int, high: int) -> Merged:
        merged = self._merge(pieces, low, high)
        if number == 0:
            pieces = [_on_host(piece) for piece in pieces]
            expected = Sorter(self.adds_repeats).merge(number, pieces, low, high)
            _confirm([merged[name] for name in expected], expected.values())
        return merged

    def _merge(self, pieces: list[Parts], low: int, high: int) -> Merged:
        parts = None if torch.is_tensor(pieces[0][0]) else joined(pieces, low, high)
        with _TURNS, explaining_no_memory():
            if parts is None:
                keys = torch.cat([keys for (keys,) in pieces]).unique(sorted=True)
                bounds = keys.new_tensor([low, min(high, _LARGEST)])
                return _split(keys[slice(*torch.searchsorted(keys, bounds).tolist())])
            if len(parts) == 1:
                return _split(*_ordered(_on_card(parts)))
            parts = _on_host(_ordered(_on_card(parts)))
        return as_rows(self.join_repeats(parts))


def _ordered(parts: list[torch.Tensor]) -> list[torch.Tensor]:
    """Keys alone lose their repeats. Weights follow their keys, and equal keys keep their order."""
    if len(parts) == 1:
        return [parts[0].unique(sorted=True)]
    keys, order = parts[0].sort(stable=True)
    return [keys, parts[1][order]]


def _split(keys: torch.Tensor) -> Merged:
    rows, counts = (keys >> 32).unique_consecutive(return_counts=True)
    columns = {"neighbors": keys & (2**32 - 1), "rows": rows, "counts": counts}
    return {name: download(values.int()).view(np.uint32) for name, values in columns.items()}


def _on_card(parts: Parts) -> list[torch.Tensor]:
    return [upload(part, card()) for part in (parts[0].view(np.int64), *parts[1:])]


def _on_host(parts: Parts) -> Parts:
    keys, *weights = (download(part) if torch.is_tensor(part) else part for part in parts)
    return [keys.view(np.uint64), *weights]


def _confirm(found: Iterable[NDArray[Any]], expected: Iterable[NDArray[Any]]) -> None:
    if not all(map(np.array_equal, found, expected)):
        raise card_at_fault("The GPU sorts the edges differently from the CPU")
