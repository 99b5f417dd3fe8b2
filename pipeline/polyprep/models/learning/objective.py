"""The loss of each task, and how a model's outputs become scores."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from polyprep.inputs.labels import LabelInfo
from polyprep.models.learning.metrics import Labels, Scores
from polyprep.settings.fitting import ClassWeight
from polyprep.settings.names import Metric

_FACTORS = 1, 0.5, 0.6, 0.7, 0.85, 1.2, 1.4, 1.7, 2, 2.5, 3, 4
_LEAST_CALIBRATION_ROWS, _CALIBRATION_VALUES = 100, 2**20


class Objective(nn.Module):
    """Its buffers come from the training labels, and are saved with the model."""

    offset: Tensor
    scale: Tensor
    weight: Tensor

    def __init__(self, info: LabelInfo, metric: Metric | None = None) -> None:
        """With the `metric` mae, regression minimises the absolute error and not its square."""
        super().__init__()
        self.is_absolute = metric == "mae"
        self.task, self.has_classes = info.task, bool(info.classes)
        self.outputs = len(info.classes or info.columns)
        # A target may be a timestamp, whose last digits float32 would lose.
        dtype = torch.float64 if self.task == "regression" else torch.float32
        self.register_buffer("offset", torch.zeros(self.outputs, dtype=dtype))
        self.register_buffer("scale", torch.ones(self.outputs))
        self.register_buffer("weight", torch.ones(self.outputs))

    def fit(self, training_labels: Labels, class_weight: ClassWeight) -> "Objective":
        """Start from the training labels' base rates or mean, so that rare classes and large
        targets do not take the first epochs to find."""
        labels = torch.from_numpy(training_labels)
        if self.task == "regression":
            if self.is_absolute:
                centre = labels.double().nanmedian(0).values
                spread = (labels - centre).abs().nanmean(0)
            else:
                centre = labels.double().nanmean(0)
                spread = (labels - centre).square().nanmean(0).sqrt()
            self.offset.copy_(centre.nan_to_num().to(labels.dtype))
            self.scale.copy_(spread.where(spread > 0, 1))
            return self
        if self.has_classes:
            counts = labels[:, 0].long().bincount(minlength=self.outputs).clamp(min=1)
            odds = counts / counts.float().mean()
        else:
            odds = (labels == 1).sum(0).clamp(min=1) / (labels == 0).sum(0).clamp(min=1)
        if class_weight == "balanced":
            self.weight.copy_(1 / odds)
        else:
            self.offset.copy_(odds.log())
        return self

    def calibrate(self, scores: Scores, labels: Labels) -> bool:
        """Make the probabilities as sure as these validation rows bear out, and say if they moved.

        A model that is stopped early, or strongly decayed, is less sure than it should be. One
        factor on the logits mends that (Guo et al. 2017), and changes no row's most likely class.
        """
        is_weighted = bool((self.weight != 1).any())
        if not self.has_classes or is_weighted or len(labels) < _LEAST_CALIBRATION_ROWS:
            return False
        some = slice(None, None, math.ceil(scores.size / _CALIBRATION_VALUES))
        logits = torch.from_numpy(scores[some]).log()
        wanted = self.ideal_scores(torch.from_numpy(labels[some]))

        def error(factor: float) -> float:
            return float(((factor * logits).softmax(1) - wanted).square().sum())

        factor = min(_FACTORS, key=error)
        self.scale.mul_(factor)
        self.offset.mul_(factor)
        return factor != 1

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The mean loss of (rows, outputs) against labelled rows."""
        outputs = outputs.float()
        if self.has_classes:
            # torch's mean divides by the batch's own weights, which undoes them whenever a batch
            # holds none of the rare class.
            logits, classes = outputs + self.offset, labels[:, 0].long()
            total = functional.cross_entropy(logits, classes, self.weight, reduction="sum")
            return total / len(labels)
        known, labels = ~labels.isnan(), labels.nan_to_num()
        if self.task == "regression":
            each = self._misses(outputs, labels)
        else:
            each = functional.binary_cross_entropy_with_logits(
                outputs + self.offset, labels.float(), pos_weight=self.weight, reduction="none"
            )
        return (each * known).sum() / known.sum()

    def error(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The summed squared error of the probabilities, or for regression the summed loss.

        Unlike cross-entropy, it is not ruled by a few confident mistakes.
        """
        if self.task == "regression":
            return self._misses(outputs, labels).nansum()
        return (self.scores(outputs) - self.ideal_scores(labels)).square().nansum()

    def ideal_scores(self, labels: Tensor) -> Tensor:
        """The scores of a model that is always right, and sure of it."""
        if self.has_classes:
            return (labels == torch.arange(self.outputs, device=labels.device)).float()
        return labels

    def standardized(self, targets: Tensor) -> Tensor:
        """Regression targets on the scale of a model's outputs."""
        return ((targets - self.offset.to(targets.dtype)) / self.scale).float()

    def scores(self, outputs: Tensor) -> Tensor:
        """Probabilities, or for regression the values in the labels' own units, in float64."""
        values = outputs.float() * self.scale + self.offset
        if self.task == "regression":
            return values
        return values.softmax(1) if self.has_classes else values.sigmoid()

    def _misses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        differences = outputs - self.standardized(targets)
        return differences.abs() if self.is_absolute else differences.square()
