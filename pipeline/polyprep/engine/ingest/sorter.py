"""The arithmetic of the graph stage's sort, on the CPU."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import getitem

import numpy as np

from polyprep.engine.ingest.sorted_runs import Parts, between
from polyprep.engine.ingest.spill import Merged
from polyprep.views.kernels import ingest
from polyprep.views.kernels.radix import sort_keys

_SAMPLE_STEP = 2**10
_LOT_SAMPLES = 64  # of each piece, on average; with smaller copies, threads would queue for the GIL


@dataclass(frozen=True)
class Sorter:
    """Both methods make one entry of those with equal keys."""

    adds_repeats: bool  # else they count once, at their largest weight

    def sort_run(self, number: int, parts: Parts) -> Parts:
        """It may change `parts`."""
        sort_keys(*parts)  # stable, so that weights add up in a fixed order
        return self.join_repeats(parts)

    def merge(self, number: int, pieces: list[Parts], low: int, high: int) -> Merged:
        """The keys from `low` up to `high` in sorted `pieces`, as rows of a matrix."""
        inside = [between(piece, low, high) for piece in pieces]
        done = [as_rows(self.sort_run(number, parts)) for parts in _few_rows_at_a_time(inside)]
        return {name: np.concatenate([rows[name] for rows in done]) for name in done[0]}

    def join_repeats(self, parts: Parts) -> Parts:
        keys, *weights = parts
        if not weights:
            return [keys[: ingest.drop_repeats(keys)]]
        starts = np.flatnonzero(np.r_[len(keys) > 0, keys[1:] != keys[:-1]])
        join = np.add if self.adds_repeats else np.maximum
        totals = join.reduceat(weights[0], starts, dtype=np.float64)
        return [keys[starts], totals.astype(np.float32)]


def _few_rows_at_a_time(pieces: list[Parts]) -> Iterator[Parts]:
    """Sorted pieces, joined into lots of whole rows, which sort faster and in less memory."""
    sample = np.sort(np.concatenate([keys[::_SAMPLE_STEP] for keys, *_ in pieces]))
    every = _LOT_SAMPLES * len(pieces)
    cuts = np.unique(sample[every::every] >> ingest.SHIFT << ingest.SHIFT)
    bounds = [[0, *keys.searchsorted(cuts).tolist(), len(keys)] for keys, *_ in pieces]
    for lot in range(len(cuts) + 1):
        spans = [slice(*own[lot : lot + 2]) for own in bounds]
        yield [
            np.concatenate(list(map(getitem, part, spans))) for part in zip(*pieces, strict=True)
        ]


def joined(pieces: list[Parts], low: int, high: int) -> Parts:
    inside = (between(piece, low, high) for piece in pieces)
    return [np.concatenate(part) for part in zip(*inside, strict=True)]


def as_rows(parts: Parts) -> Merged:
    keys, *weights = parts
    neighbors, rows, counts = ingest.split_keys(keys)
    merged: Merged = {"neighbors": neighbors, "rows": rows, "counts": counts}
    if weights:
        starts = np.cumsum(counts, dtype=np.int64) - counts
        merged["weights"] = weights[0]
        merged["degrees"] = np.add.reduceat(weights[0], starts, dtype=np.float64)
    return merged
