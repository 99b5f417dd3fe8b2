"""Splitting a score, less a baseline, among the values that a run read.

An MLP gets integrated gradients (Sundararajan et al. 2017), from the mean row of the store. Trees
give their own contributions (Lundberg et al. 2020), which are in log-odds, and the same integral
carries them through the sigmoid or softmax. Seeds and a blend's members add up by their weights.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polyprep.apply.explaining.hops import HopBases
from polyprep.apply.prediction.predictor import Member, Predictor
from polyprep.core.arrays import Floats
from polyprep.core.sizes import MIB
from polyprep.models.learning.inputs import ViewValues

_QUADRATURE = np.polynomial.legendre.leggauss(48)
_SAMPLE_BYTES, _SAMPLE_ROWS, _SAMPLE_PLACES = 32 * MIB, 2**14, 8
Function = Callable[[dict[str, Tensor]], Tensor]
Parts = dict[str, Floats]  # by the predictor's input, each value's part of a score
Outputs = NDArray[np.int64]  # for each row, the column of scores that is explained


class Attributor:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        # Each with its seed's place among the predictor's.
        members = [(at, each) for at, own in enumerate(predictor.members.values()) for each in own]
        self._networks = [(at, each) for at, each in members if each.model.is_differentiable]
        self._trees = [(at, each) for at, each in members if not each.model.is_differentiable]
        self.splits_every_class = bool(self._trees)  # which takes memory for each

    def attribute(
        self, values: ViewValues, seeds: Floats, outputs: Outputs, scores: Floats
    ) -> tuple[Parts, Floats]:
        """The parts and the baseline of each row's score. The parts add up to score - baseline.

        `seeds` has each seed's share in each row's score.
        """
        parts = {key: np.zeros(each.shape) for key, each in values.items()}
        baseline = np.zeros(len(outputs))
        shares = [
            (trees.weight * seeds[at], *self._of_trees(trees, values, outputs))
            for at, trees in self._trees
        ]
        if self._networks:
            shares.append((np.ones(len(outputs)), *self._of_networks(values, seeds, outputs)))
        for weights, own_parts, own_baseline in shares:
            baseline += weights * own_baseline
            for key, part in own_parts.items():
                parts[key][:, : part.shape[1]] += weights[:, None, None] * part
        _spread_remainder(scores - baseline, parts)
        return parts, baseline

    def _of_networks(
        self, values: ViewValues, seeds: Floats, outputs: Outputs
    ) -> tuple[Parts, Floats]:
        device, conversions = self._predictor.device, self._predictor.conversions
        shares = torch.tensor(seeds[:, :, None], dtype=torch.float32, device=device)

        def score(stored: dict[str, Tensor]) -> Tensor:
            tensors = {k: conversions[k](v) if k in conversions else v for k, v in stored.items()}
            weighted = [
                each.weight * shares[at] * each.model.differentiable(each.by_view(tensors))
                for at, each in self._networks
            ]
            return torch.stack(weighted).sum(0)

        means, bases = self._typical
        moves = {key: each - means[key] for key, each in values.items()}
        slopes, baseline = _mean_slopes(score, means, moves, outputs, device)
        parts = {
            key: bases[key].split(slope, moves[key]) if key in bases else slope * moves[key]
            for key, slope in slopes.items()
        }
        return parts, baseline

    def _of_trees(
        self, trees: Member, values: ViewValues, outputs: Outputs
    ) -> tuple[Parts, Floats]:
        by_view, bias = trees.model.contributions(trees.by_view(self._predictor.converted(values)))
        parts = {trees.keys[name]: part for name, part in by_view.items()}
        if self._predictor.info.task == "regression":
            rows = np.arange(len(outputs))
            return {key: part[rows, outputs] for key, part in parts.items()}, bias[rows, outputs]
        moves = {"margins": np.sum([part.sum(axis=(2, 3)) for part in parts.values()], axis=0)}
        cpu = torch.device("cpu")
        slopes, baseline = _mean_slopes(self._link, {"margins": bias}, moves, outputs, cpu)
        carried = {k: np.einsum("nm,nmtc->ntc", slopes["margins"], v) for k, v in parts.items()}
        return carried, baseline

    def _link(self, tensors: dict[str, Tensor]) -> Tensor:
        """From trees' margins to scores. One margin for two classes is that of the second."""
        margins = tensors["margins"]
        if not self._predictor.info.classes:
            return margins.sigmoid()
        logits = torch.hstack([0 * margins, margins]) if margins.shape[1] == 1 else margins
        return logits.softmax(1)

    @cached_property
    def _typical(self) -> tuple[dict[str, Floats], dict[str, HopBases]]:
        """Each input's mean row and the bases of its hops, from rows spread over the store."""
        predictor, rows = self._predictor, self._predictor.store.rows
        count = min(_SAMPLE_ROWS, _SAMPLE_BYTES // predictor.row_bytes) // _SAMPLE_PLACES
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
    function: Function, start: ViewValues, moves: ViewValues, outputs: Outputs, device: torch.device
) -> tuple[dict[str, Floats], Floats]:
    """The gradient of each row's output, averaged from `start` to `start + moves`, and the output
    at `start`."""

    def tensors(arrays: ViewValues) -> dict[str, Tensor]:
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


def _spread_remainder(wanted: Floats, parts: Parts) -> None:
    """Spread what the quadrature missed over the parts, in proportion to their sizes."""
    missed = wanted - sum(part.sum(axis=(1, 2)) for part in parts.values())
    size = sum(np.abs(part).sum(axis=(1, 2)) for part in parts.values())
    share = np.divide(missed, size, out=np.zeros_like(missed), where=size > 0)
    for part in parts.values():
        part += np.abs(part) * share[:, None, None]
