"""The regression's convergence plot."""

import io
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray


def draw_curves(curves: Mapping[str, NDArray[np.float64]], best: NDArray[np.float64]) -> bytes:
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
