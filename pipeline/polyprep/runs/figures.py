"""A run's figures, from what each seed kept of its split and its scores.

Thresholds, figures at k and the report's curves are worked out when a run is read, so they can
change without training again.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Keys, digest
from polyprep.inputs.drawn_splits import hashed_keys, id_keys
from polyprep.inputs.labels import TRAIN, UNUSED
from polyprep.runs.decisions import Goal, Ranking
from polyprep.runs.records import Figures

HELD_OUT = "valid", "test"
HIDDEN_LAYER_NAME = re.compile(r"hidden_[0-9a-f]{8}(?![0-9a-z])")


@dataclass(frozen=True)
class SavedEvaluation:
    """The arrays of one seed's `evaluation.safetensors`."""

    arrays: Mapping[str, NDArray[Any]]

    def ranking(self, part: str) -> Ranking | None:
        """None unless the task is binary, and the split has rows in `part`."""
        if f"{part}_scores" not in self.arrays:
            return None
        return Ranking(self.arrays[f"{part}_actual"], self.arrays[f"{part}_scores"])

    def decision_figures(self, goal: Goal, top_k: list[int]) -> Figures:
        """The figures at each k, and at the threshold that this seed's validation rows give."""
        threshold = pick_threshold(goal, [self])
        figures: Figures = {}
        for part in HELD_OUT:
            if (ranking := self.ranking(part)) is None:
                continue
            cuts = {} if threshold is None else {"threshold": ranking.at_threshold(threshold)}
            for cut, found in (cuts | {str(k): ranking.at_k(k) for k in top_k}).items():
                for name, value in found.items():
                    figures.setdefault(f"{name}@{cut}", {})[part] = value
        return figures

    def roles_of(self, *columns: NDArray[Any]) -> NDArray[np.int8]:
        """The role in this seed's split of the rows with these ids, and times if they are dated."""
        roles = self.roles(id_keys(*columns))
        # Runs of polyprep 0.1 hashed every text id, "7" too. Half of all hashes have the top bit.
        if len(columns) == 1 and self.arrays["keys"][-1] >= 2**63:
            unknown = np.flatnonzero(roles == UNUSED)
            roles[unknown] = self.roles(hashed_keys(columns[0][unknown].tolist()))
        return roles

    @property
    def hidden_layer_name(self) -> str:
        """What an export calls this seed's hidden layer, which has learned its training labels."""
        return hidden_layer_name(self.arrays["keys"][self.arrays["roles"] == TRAIN])

    def roles(self, keys: Keys) -> NDArray[np.int8]:
        """The role in this seed's split of the nodes with these `id_keys`."""
        known = self.arrays["keys"]
        places = np.searchsorted(known, keys).clip(max=len(known) - 1)
        return np.where(known[places] == keys, self.arrays["roles"][places], np.int8(UNUSED))

    def has_split_of(self, other: "SavedEvaluation") -> bool:
        names = {"keys", "roles", "valid_rows"} & set(self.arrays)
        return all(np.array_equal(self.arrays[name], other.arrays[name]) for name in names)


def hidden_layer_name(training_keys: Keys) -> str:
    """The name holds a digest of the training rows, so that a second round can check its own."""
    return f"hidden_{digest(np.sort(training_keys))[:8]}"


def joint_ranking(seeds: Sequence[SavedEvaluation], part: str) -> tuple[Ranking, int]:
    """The seeds' `valid` or `test` rows as one ranking, and how many splits it holds.

    Seeds of one split give their mean score. Others have no rows in common, and are pooled.
    """
    actual, scores = zip(*filter(None, (seed.ranking(part) for seed in seeds)), strict=True)
    if all(map(seeds[0].has_split_of, seeds)):
        return Ranking(actual[0], np.mean(scores, axis=0)), 1
    return Ranking(np.concatenate(actual), np.concatenate(scores)), len(actual)


def pick_threshold(goal: Goal, seeds: Sequence[SavedEvaluation]) -> float | None:
    """The threshold for the mean score of `seeds`. None if the goal is out of reach."""
    return goal.threshold(joint_ranking(seeds, "valid")[0])


def mean_figures(seeds: Sequence[Figures]) -> Figures:
    """The mean of each figure over the seeds for which it is defined, if there are any."""
    means = {
        name: {part: mean_defined([s.get(name, {}).get(part) for s in seeds]) for part in HELD_OUT}
        for name in dict.fromkeys(name for seed in seeds for name in seed)
    }
    return {name: pair for name, pair in means.items() if set(pair.values()) != {None}}


def mean_defined(values: Sequence[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return float(np.mean(defined)) if defined else None
