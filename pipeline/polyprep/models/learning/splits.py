"""Which labelled rows a run trains on, stops by, and is tested on."""

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Positions
from polyprep.core.errors import InputError
from polyprep.inputs.drawn_splits import TRAIN_SHARE, VALID_SHARE, by_class, cut, stratified_split
from polyprep.inputs.labels import ROLES, LabelInfo, is_labeled
from polyprep.inputs.named.planetoid import public_split
from polyprep.inputs.streams import Split
from polyprep.models.learning.metrics import Labels
from polyprep.settings.fitting import ProtocolSettings


def choose_split(
    settings: ProtocolSettings,
    seed: int,
    labels: Labels,
    info: LabelInfo,
    roles: NDArray[np.int8] | None,
    times: NDArray[np.float64] | None = None,
) -> Split:
    """The ascending rows of `labels` in each part, for the run with `seed`.

    `roles` holds the data's own splits, as (rows, splits). Successive seeds take them in turn.
    With none, rows that have `times` are split by them.
    """
    labeled = is_labeled(labels)
    if settings.split == "default" and roles is not None:
        own = roles[:, seed % roles.shape[1]]
        parts = [np.flatnonzero(labeled & (own == role)) for role in ROLES.values()]
    elif settings.split == "time" or (settings.split == "default" and _differ(times, labeled)):
        parts = _by_time(labeled, times)
    elif settings.split == "public":
        parts = public_split(np.flatnonzero(labeled), len(info.classes))
    else:
        parts = _draw(settings, seed, np.flatnonzero(labeled), labels, info)
    split = Split(*map(np.sort, parts))
    if not (len(split.train) and len(split.valid)):
        raise InputError(
            f"The {settings.split} split has {len(split.train):,} training and "
            f"{len(split.valid):,} validation rows out of {labeled.sum():,} with labels, and "
            "training needs both. Give other --labels or --splits, or try --split random."
        )
    return split


def _differ(times: NDArray[np.float64] | None, labeled: NDArray[np.bool_]) -> bool:
    """Rows that all share one time can tell one another nothing of the future."""
    return bool(times is not None and labeled.any() and np.ptp(times[labeled]) != 0)


def _draw(
    settings: ProtocolSettings,
    seed: int,
    rows: Positions,
    labels: Labels,
    info: LabelInfo,
) -> list[Positions]:
    if settings.split == "default":  # it stands in for a published split, so all runs share it
        return stratified_split(labels, info, settings.seed)
    rng = np.random.default_rng(seed)
    rows = rng.permutation(rows)
    if settings.split == "random":
        return cut(rows)
    if not info.classes:
        raise InputError(
            f"--split balanced needs classes, and the task is {info.task}. Use --split random."
        )
    return _balanced(rows, by_class(rows, labels), rng)


def _by_time(labeled: NDArray[np.bool_], times: NDArray[np.float64] | None) -> list[Positions]:
    """The earliest rows train and the latest test. Rows of one moment stay together, so each cut
    is at the change of time that is nearest to its share. Rows with no time are left out."""
    if times is None:
        raise InputError(
            "--split time needs each node's time. Make a store with `polyprep precompute "
            "--time-column`, and use `polyprep train` on it."
        )
    rows = np.flatnonzero(labeled & ~np.isnan(times))
    rows = rows[np.argsort(times[rows], kind="stable")]
    changes = np.flatnonzero(np.diff(times[rows])) + 1
    if len(changes) < 2:
        raise InputError(
            f"A split by time needs at least 3 different times, and the {labeled.sum():,} labelled "
            f"rows have {len(np.unique(times[rows]))}. Check --time-column, or give --splits or "
            "--split random."
        )

    def nearest(cuts: Positions, share: float) -> int:
        return int(cuts[np.abs(cuts - share * len(rows)).argmin()])

    train = nearest(changes[:-1], TRAIN_SHARE)
    return np.split(rows, [train, nearest(changes[changes > train], TRAIN_SHARE + VALID_SHARE)])


def _balanced(
    rows: Positions, classes: list[Positions], rng: np.random.Generator
) -> list[Positions]:
    """The same number of training rows from each class, or all of a smaller class."""
    each = round(TRAIN_SHARE * len(rows) / len(classes))
    train = np.concatenate([members[:each] for members in classes])
    # Shuffled again: what is left of a small class lies at the end of `rows`.
    rest = rng.permutation(rows[~np.isin(rows, train)])
    return [train, *np.split(rest, [round(VALID_SHARE * len(rows))])]
