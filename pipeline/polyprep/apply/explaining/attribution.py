"""Splitting a score, less a baseline, among the values that a run read.

An MLP gets integrated gradients (Sundararajan et al. 2017), from the mean row of the store. Trees
give their own contributions (Lundberg et al. 2020), which are in log-odds, and the same integral
carries them through the sigmoid or softmax. Seeds and a blend's members add up by their weights.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polyprep.apply.explaining.hops import HopBases
from polyprep.apply.prediction.applied import AppliedRun
from polyprep.apply.prediction.predictor import Member
from polyprep.core.sizes import MIB
from polyprep.inputs.transforms import Floats
from polyprep.models.learning.inputs import Values

_QUADRATURE = np.polynomial.legendre.leggauss(48)
_SAMPLE_BYTES, _SAMPLE_ROWS, _SAMPLE_PLACES = 32 * MIB, 2**14, 8
Function = Callable[[dict[str, Tensor]], Tensor]


class Attribution(NamedTuple):
    parts: dict[str, Floats]  # by the predictor's input, as (rows, terms, channels)
    baseline: Floats  # (rows,)


class _Weighted(NamedTuple):
    seed: int  # its place among the predictor's seeds
    weight: float  # within that seed
    member: Member


class Attributor:
    def __init__(self, applied: AppliedRun) -> None:
        self._applied, predictor = applied, applied.predictor
        members = [
            _Weighted(place, weight, member)
            for place, seed in enumerate(predictor.seeds)
            for weight, member in predictor.members(seed)
        ]
        self._networks = [each for each in members if each.member.model.is_differentiable]
        self._trees = [each for each in members if not each.member.model.is_differentiable]
        self.splits_every_class = bool(self._trees)  # which takes memory for each

    def attribute(
        self, values: Values, seeds: Floats, outputs: NDArray[np.int64], scores: Floats
    ) -> Attribution:
        """For each row's score in the column `outputs`. The parts add up to score - baseline.

        `seeds` has each seed's share in each row's score.
        """
        parts = {key: np.zeros(each.shape) for key, each in values.items()}
        baseline = np.zeros(len(outputs))
        shares = [
            (weight * seeds[seed], self._of_trees(trees, values, outputs))
            for seed, weight, trees in self._trees
        ]
        if self._networks:
            shares.append((np.ones(len(outputs)), self._of_networks(values, seeds, outputs)))
        for weights, share in shares:
            baseline += weights * share.baseline
            for key, part in share.parts.items():
                parts[key][:, : part.shape[1]] += weights[:, None, None] * part
        _absorb(scores - baseline, parts)
        return Attribution(parts, baseline)

    def _of_networks(
        self, values: Values, seeds: Floats, outputs: NDArray[np.int64]
    ) -> Attribution:
        shares = torch.tensor(seeds[:, :, None], dtype=torch.float32, device=self._applied.device)

        def score(tensors: dict[str, Tensor]) -> Tensor:
            each = [
                weight * shares[seed] * network.differentiable(tensors)
                for seed, weight, network in self._networks
            ]
            return torch.stack(each).sum(0)

        means, bases = self._typical
        moves = {key: each - means[key] for key, each in values.items()}
        slopes, baseline = _mean_slopes(score, means, moves, outputs, self._applied.device)
        parts = {
            key: bases[key].split(slope, moves[key]) if key in bases else slope * moves[key]
            for key, slope in slopes.items()
        }
        return Attribution(parts, baseline)

    def _of_trees(self, trees: Member, values: Values, outputs: NDArray[np.int64]) -> Attribution:
        parts, bias = trees.contributions(values)
        if self._applied.info.task == "regression":
            rows = np.arange(len(outputs))
            return Attribution({k: v[rows, outputs] for k, v in parts.items()}, bias[rows, outputs])
        moves = {"margins": np.sum([part.sum(axis=(2, 3)) for part in parts.values()], axis=0)}
        cpu = torch.device("cpu")
        slopes, baseline = _mean_slopes(self._link, {"margins": bias}, moves, outputs, cpu)
        carried = {k: np.einsum("nm,nmtc->ntc", slopes["margins"], v) for k, v in parts.items()}
        return Attribution(carried, baseline)

    def _link(self, tensors: dict[str, Tensor]) -> Tensor:
        """From trees' margins to scores. One margin for two classes is that of the second."""
        margins = tensors["margins"]
        if not self._applied.info.classes:
            return margins.sigmoid()
        logits = torch.hstack([0 * margins, margins]) if margins.shape[1] == 1 else margins
        return logits.softmax(1)

    @cached_property
    def _typical(self) -> tuple[dict[str, Floats], dict[str, HopBases]]:
        """Each input's mean row and the bases of its hops, from rows spread over the store."""
        predictor, rows = self._applied.predictor, self._applied.store.rows
        count = min(_SAMPLE_ROWS, _SAMPLE_BYTES // predictor.stored_row_bytes) // _SAMPLE_PLACES
        starts = np.linspace(0, rows, _SAMPLE_PLACES, endpoint=False, dtype=np.int64)
        chosen = np.unique(starts[:, None] + np.arange(max(count, 1)))
        means, bases = {}, {}
        for key, each in predictor.inputs.items():
            sample = each.read(chosen[chosen < rows])
            means[key] = sample.mean(0, dtype=float, keepdims=True)
            if each.view.polynomials is not None:
                bases[key] = HopBases(each.view.polynomials, sample)
        return means, bases


def _mean_slopes(
    function: Function,
    start: Values,
    moves: Values,
    outputs: NDArray[np.int64],
    device: torch.device,
) -> tuple[dict[str, Floats], Floats]:
    """The gradient of each row's output, averaged from `start` to `start + moves`, and the output
    at `start`."""

    def tensors(arrays: Values) -> dict[str, Tensor]:
        return {k: torch.tensor(v, dtype=torch.float32, device=device) for k, v in arrays.items()}

    first, steps = tensors(start), tensors(moves)
    chosen = torch.tensor(outputs, device=device)[:, None]
    totals = {key: torch.zeros_like(step) for key, step in steps.items()}
    for place, weight in zip(*_QUADRATURE, strict=True):
        point = {
            k: first[k].add(v, alpha=(place + 1) / 2).requires_grad_() for k, v in steps.items()
        }
        with torch.enable_grad():
            total = function(point).gather(1, chosen).sum()
        slopes = torch.autograd.grad(total, list(point.values()), materialize_grads=True)
        for key, slope in zip(point, slopes, strict=True):
            totals[key].add_(slope, alpha=weight / 2)
    at_start = function({key: first[key] + 0 * step for key, step in steps.items()})
    baseline = at_start.gather(1, chosen)[:, 0].double().numpy(force=True)
    return {key: total.double().numpy(force=True) for key, total in totals.items()}, baseline


def _absorb(wanted: Floats, parts: dict[str, Floats]) -> None:
    """Spread what the quadrature missed over the parts, in proportion to their sizes."""
    missed = wanted - sum(part.sum(axis=(1, 2)) for part in parts.values())
    size = sum(np.abs(part).sum(axis=(1, 2)) for part in parts.values())
    share = np.divide(missed, size, out=np.zeros_like(missed), where=size > 0)
    for part in parts.values():
        part += np.abs(part) * share[:, None, None]
