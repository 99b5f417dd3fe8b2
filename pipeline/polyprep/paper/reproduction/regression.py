"""`reproduce regression`: how fast, and how well, each basis learns a known filter."""

import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray
from torch import Tensor

from polyprep.core.arrays import Floats
from polyprep.core.events import Advance, Progress, quiet
from polyprep.core.files import Location
from polyprep.inputs.named.images import filter_images
from polyprep.models.learning.devices import borrow_torch
from polyprep.nn import PolynomialFilter
from polyprep.nn.bases import coordinates, find_basis
from polyprep.nn.bases.optbasis import lanczos
from polyprep.nn.shifts import ShiftBuilder
from polyprep.nn.sparse import FusedSpace
from polyprep.paper.fullgraph.published import REGRESSION_MSE, Estimate
from polyprep.paper.reproduction.image_signals import Samples, make_samples
from polyprep.settings.reproduce import RegressionSettings

ORDER, STEPS, TOLERANCE = 10, 500, 1e-4
_RATES = {"alpha": 0.01, "gamma": 0.05, "sqrt_beta": 0.05}
_DECAY = 5e-4


@dataclass(frozen=True)
class RegressionResult:
    """Each mapping goes from a basis's name to a figure over the samples."""

    samples: int
    mse: dict[str, float]
    deviation: dict[str, float]
    steps: dict[str, float]
    published: dict[str, Estimate]
    closed_form_mse: float
    closed_form_deviation: float
    plot: str


@dataclass(frozen=True)
class ProjectedTask:
    """The task in each channel's orthonormal OptBasis, which holds every filter of degree K.

    With h_k = ⟨v_k, y⟩, a filter of coordinates c has the squared error ‖c - h‖² + ‖y‖² - ‖h‖².
    So a training step is exactly the step on the graph, and does not touch the graph.
    """

    gamma: Tensor
    sqrt_beta: Tensor
    h: Tensor
    residual: Tensor
    pixels: int

    @classmethod
    def of(cls, samples: Samples, self_loops: bool = True) -> "ProjectedTask":
        """The targets' operator has self loops; two of the published runs left them out."""
        x, y = samples.signals, samples.targets
        space = FusedSpace(ShiftBuilder(self_loops=self_loops)(samples.edges, None, len(x), x))
        vectors, gamma, sqrt_beta = lanczos(space, x, ORDER)
        h = torch.stack([space.dot(vector, y) for vector in vectors])
        residual = (space.dot(y, y) - h.square().sum(0)).clamp(0)
        diagonal = torch.stack([*gamma, torch.zeros_like(residual)])
        return cls(diagonal, torch.stack(sqrt_beta), h, residual, len(x))

    def errors(self, c: Tensor) -> Tensor:
        """Each sample's mean squared error, over its pixels and three channels."""
        squared = (c * (self.sqrt_beta > 0) - self.h).square().sum(0) + self.residual
        return squared.view(-1, 3).mean(1) / self.pixels

    def errors_of(self, layer: PolynomialFilter) -> Tensor:
        alpha, parameters = layer.polynomial()
        if find_basis(layer.basis).adaptive:
            return self.errors(alpha * self.sqrt_beta[0])  # so that it too starts at x
        terms = coordinates(layer.basis, self.gamma, self.sqrt_beta, ORDER, **parameters)
        return self.errors((alpha[:, None] * terms).sum(0))


def reproduce_regression(
    *, config: str | os.PathLike[str] | None = None, progress: Progress = quiet, **options: Any
) -> RegressionResult:
    """Learn 60 three-channel image filters in five bases, and draw the convergence curves.

    Args:
        config: A TOML file of settings, which keywords override.
        progress: Called with each progress event and warning.
        **options: The flags of `polyprep reproduce regression`, with underscores.

    Example:
        >>> polyprep.reproduce_regression(out="runs/reproduce").mse["optbasis"]
    """
    settings = RegressionSettings.load(config, **options)
    plot, curves = Location.of(settings.out) / "regression.png", {}
    images = filter_images(settings.data_dir, progress)
    with borrow_torch(torch.device("cpu"), settings.threads):
        task = ProjectedTask.of(make_samples(images))
        for done, basis in enumerate(REGRESSION_MSE):
            progress(Advance("regression", done, len(REGRESSION_MSE), "bases", basis))
            curves[basis] = learn(starting_filter(basis, task.h.shape[1]), task.errors_of)
    progress(Advance("regression", len(curves), len(curves), "bases"))
    best = task.errors(task.h).numpy()
    plot.write(_draw_curves(curves, best))
    final = {basis: curve[-1] for basis, curve in curves.items()}
    return RegressionResult(
        samples=len(best),
        mse={name: float(errors.mean()) for name, errors in final.items()},
        deviation={name: float(errors.std()) for name, errors in final.items()},
        steps={name: float(count_steps(curve).mean()) for name, curve in curves.items()},
        published=dict(REGRESSION_MSE),
        closed_form_mse=float(best.mean()),
        closed_form_deviation=float(best.std()),
        plot=str(plot),
    )


def starting_filter(basis: Any, channels: int) -> PolynomialFilter:
    nonnegative = find_basis(basis).sums_to_one
    layer = PolynomialFilter(channels, ORDER, basis, nonnegative=nonnegative, self_loops=True)
    return layer.double()


def learn(
    layer: PolynomialFilter, errors_of: Callable[[PolynomialFilter], Tensor], steps: int = STEPS
) -> Floats:
    """The errors as (steps, samples). A sample's error stays put once it has converged.

    Adam treats each parameter alone, so training the samples together changes none of them.
    """
    groups = [{"params": [p], "lr": _RATES[name]} for name, p in layer.named_parameters()]
    optimizer = torch.optim.Adam(groups, weight_decay=_DECAY)
    curve: list[Any] = []
    stopped: Any = False
    while len(curve) < steps and not np.all(stopped):
        errors = errors_of(layer)
        now, before = errors.detach().numpy(), curve[-1] if curve else np.inf
        curve.append(np.where(stopped, before, now))
        stopped |= abs(now - before) < TOLERANCE
        optimizer.zero_grad()
        errors.sum().backward()
        optimizer.step()
    return np.stack(curve)


def count_steps(curve: Floats) -> NDArray[np.int64]:
    """How many errors each sample's training computed before it stopped."""
    return np.asarray(np.minimum((abs(np.diff(curve, axis=0)) >= TOLERANCE).sum(0) + 2, len(curve)))


def _draw_curves(curves: dict[str, Floats], best: Floats) -> bytes:
    """A PNG of each basis's (steps, samples) errors, above the least possible error `best`."""
    figure = Figure(figsize=(10, 4), dpi=100, layout="constrained")
    panels = {f"Mean of {len(best)} samples": slice(None), "The first sample": slice(1)}
    for axes, (title, chosen) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for basis, curve in curves.items():
            errors = curve[:, chosen].mean(axis=1)
            moving = np.count_nonzero(np.diff(errors)) + 1
            axes.plot(errors[:moving], label=basis, linewidth=1.3)
        axes.axhline(best[chosen].mean(), color="black", linestyle=":", label="closed form")
        axes.set(title=title, xlabel="Adam steps", ylabel="Mean squared error", yscale="log")
        axes.grid(alpha=0.25)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return png.getvalue()
