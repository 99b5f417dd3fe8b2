"""Splits that are drawn from a seed, and the keys by which a run remembers each row's role."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Keys, Positions
from polyprep.inputs.labels import LabelInfo, is_labeled

TRAIN_SHARE, VALID_SHARE = 0.6, 0.2
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,19}")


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


def id_keys(*columns: NDArray[Any]) -> Keys:
    """A number for each row, which names the same row in any store.

    `columns` are the rows' ids, or for dated rows each of their ids and their times. The key of
    one whole number is that number, whether it was read as an integer or as text.
    """
    keys, *others = map(_column_keys, columns)
    for other in others:
        keys = _mixed(keys) + other
    return keys


def hashed_keys(ids: Iterable[object]) -> Keys:
    """The keys of ids as text, even if they spell whole numbers."""
    digests = (hashlib.blake2b(str(name).encode(), digest_size=8).digest() for name in ids)
    return np.frombuffer(b"".join(digests), "<u8").copy()


def _column_keys(values: NDArray[Any]) -> Keys:
    if values.dtype.kind == "M":
        values = values.astype("datetime64[us]").astype(np.int64) / 1e6
    if values.dtype.kind == "f":
        return (values.astype(np.float64) + 0.0).view(np.uint64)
    if values.dtype.kind in "iu":
        return values.astype(np.uint64)
    names = values.tolist()
    keys = hashed_keys(names)
    for at, name in enumerate(names):
        if _WHOLE_NUMBER.fullmatch(name) and -(2**63) <= int(name) < 2**64:
            keys[at] = int(name) % 2**64
    return keys


def _mixed(keys: Keys) -> Keys:
    """The finaliser of SplitMix64, so that the keys of several columns do not collide."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(factor)
    return keys ^ keys >> np.uint64(31)
