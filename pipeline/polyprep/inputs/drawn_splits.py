"""Splits that are drawn from a seed, for data that comes without any."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.inputs.labels import LabelInfo, is_labeled

Positions = NDArray[np.int64]
TRAIN_SHARE, VALID_SHARE = 0.6, 0.2


def stratified_split(labels: NDArray[Any], info: LabelInfo, seed: int) -> list[Positions]:
    """The training, validation and test rows: 60/20/20 of each class, where there are classes."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(is_labeled(labels)))
    cuts = map(cut, by_class(rows, labels) if info.classes else [rows])
    return [np.sort(np.concatenate(part)) for part in zip(*cuts, strict=True)]


def by_class(rows: Positions, labels: NDArray[Any]) -> list[Positions]:
    rows = rows[np.argsort(labels[rows, 0], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(labels[rows, 0])) + 1)


def cut(rows: Positions) -> list[Positions]:
    """The first 60% of `rows`, the next 20%, and the rest."""
    train, valid = (round(share * len(rows)) for share in (TRAIN_SHARE, TRAIN_SHARE + VALID_SHARE))
    return np.split(rows, [train, max(valid, train + 1)])


def id_keys(ids: NDArray[Any]) -> NDArray[np.uint64]:
    """A number for each id, which names the same node in any store. Text is hashed."""
    if ids.dtype.kind in "iu":
        return ids.astype(np.uint64)
    digests = (hashlib.blake2b(name.encode(), digest_size=8).digest() for name in ids.tolist())
    return np.frombuffer(b"".join(digests), "<u8")
