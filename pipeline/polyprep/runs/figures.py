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

from polyprep.inputs.drawn_splits import Keys, hashed_keys, id_keys
from polyprep.inputs.labels import TRAIN, UNUSED, LabelInfo
from polyprep.runs.checksums import checksum
from polyprep.runs.decisions import Goal, Ranking, parse_top_k, threshold_of_mean

Figures = dict[str, dict[str, float | None]]  # by metric, and then by "valid" and "test"
PARTS = "valid", "test"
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
    return f"hidden_{checksum(np.sort(training_keys).tobytes())[:8]}"


def pick_threshold(goal: Goal, seeds: Sequence[SavedEvaluation]) -> float | None:
    """The threshold for the mean score of `seeds`. None if the goal is out of reach."""
    valid = [ranking for seed in seeds if (ranking := seed.ranking("valid")) is not None]
    return threshold_of_mean(goal, valid, all(map(seeds[0].has_split_of, seeds)))


def run_figures(
    outcomes: Sequence[Mapping[str, Any]],
    evaluations: Sequence[Mapping[str, NDArray[Any]] | None],
    info: LabelInfo,
    decisions: Mapping[str, Any],
) -> dict[str, Any]:
    """A run's `metrics` as means over its seeds, its `threshold` and its `positive` class."""
    seeds = [SavedEvaluation(arrays) for arrays in evaluations if arrays is not None]
    if len(seeds) < len(outcomes):  # trained before runs kept these
        return {"metrics": {}, "threshold": None, "positive": None}
    each, threshold, positive = [outcome["metrics"] for outcome in outcomes], None, None
    if info.task == "binary":
        goal, top_k = Goal.parse(decisions.get("threshold")), parse_top_k(decisions.get("top_k"))
        each = [a | _decision_figures(b, goal, top_k) for a, b in zip(each, seeds, strict=True)]
        threshold, positive = pick_threshold(goal, seeds), info.classes[outcomes[0]["positive"]]
    means = {
        name: {part: mean_defined([seed[name][part] for seed in each]) for part in PARTS}
        for name in each[0]
    }
    metrics = {name: pair for name, pair in means.items() if set(pair.values()) != {None}}
    return {"metrics": metrics, "threshold": threshold, "positive": positive}


def mean_defined(values: Sequence[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return float(np.mean(defined)) if defined else None


def _decision_figures(seed: SavedEvaluation, goal: Goal, top_k: list[int]) -> Figures:
    """One seed's figures at each k, and at the threshold that its own validation rows give."""
    threshold = pick_threshold(goal, [seed])
    names = [f"{name}@threshold" for name in ("precision", "recall", "f1")]
    names += [f"{name}@{k}" for k in top_k for name in ("precision", "recall")]
    figures: Figures = {name: dict.fromkeys(PARTS) for name in names}
    for part in PARTS:
        if (ranking := seed.ranking(part)) is None:
            continue
        cuts = {str(k): ranking.at_k(k) for k in top_k}
        if threshold is not None:
            cuts["threshold"] = ranking.at_threshold(threshold)
        for cut, found in cuts.items():
            for name, value in found.items():
                figures[f"{name}@{cut}"][part] = value
    return figures
