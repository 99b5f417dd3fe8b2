"""The sections over λ: what the filters do, and where the features' energy lies."""

import numpy as np
from matplotlib.axes import Axes

from polyprep.apply.reporting.charts import COLOURS, colour, figure, new_chart, side_by_side
from polyprep.apply.reporting.evidence import Evidence
from polyprep.apply.reporting.markup import Html, joined, note
from polyprep.core.arrays import Floats
from polyprep.nn.bases import find_basis
from polyprep.runs.reader import RunFolder
from polyprep.store.polynomials import Polynomials

_EIGENVALUES = np.linspace(0, 2, 161)
_FAINT_LINES = 40
_ENOUGH_NODES = 6


def filter_responses(evidence: Evidence) -> Html | None:
    run = evidence.run
    best, seeds = run.best_seed(), run.record.seeds
    if (learned := run.seed(best).filter()) is None or not learned.order:
        return None
    # The next layer can flip any channel's sign, so signs would cancel in a summary.
    medians = np.transpose([np.median(abs(_responses(run, seed)), axis=1) for seed in seeds])
    responses, names = _responses(run, best), _channel_names(run)
    by_channel, by_seed = _over_spectrum("h(λ)"), _over_spectrum("median |h(λ)|")
    _draw_lines(by_seed, medians)
    highest = _highest_eigenvalue(run)
    _set_limits(by_seed, medians, highest)
    if responses.shape[1] <= len(COLOURS):
        _draw_lines(by_channel, responses)
        _set_limits(by_channel, responses, highest)
        legend = names if len(names) == responses.shape[1] else []
    else:
        _set_limits(by_channel, _draw_band(by_channel, responses), highest)
        legend = ["median and middle 80% of the channels; a sample of them in grey"]
    about = (
        "h(λ) is the factor by which a filter multiplies the part of a channel that lies at "
        "eigenvalue λ of the Laplacian. Weight near 0 smooths over neighbours, and weight near 2 "
        "brings out differences from them. Where the features have no energy (shaded, if that is "
        "known), a curve has no effect and may take any value."
    )
    charts = (
        figure(by_channel, f"Each channel's filter, seed {best}", legend),
        figure(by_seed, "Size of the response, by seed", [f"seed {seed}" for seed in seeds]),
    )
    return joined([note(about), side_by_side(*charts)])


def spectral_density(evidence: Evidence) -> Html | None:
    if (stored := _tridiagonal(run := evidence.run)) is None:
        return None
    nodes, weights = quadrature(stored.gamma, stored.sqrt_beta)
    density, below = _over_spectrum("density"), _over_spectrum("share of energy up to λ")
    smooth = smoothed_density(nodes, weights, _EIGENVALUES)
    density.fill_between(_EIGENVALUES, smooth, color=colour(0), alpha=0.2)
    density.plot(_EIGENVALUES, smooth, color=colour(0))
    density.set_ylim(bottom=0)
    shares = np.array([(weights * (nodes <= at)).sum(1) for at in _EIGENVALUES])
    few = len(nodes) <= len(COLOURS)
    (_draw_lines if few else _draw_band)(below, shares)
    below.set_ylim(0, 1.02)
    names = [n for n, size in zip(_channel_names(run), stored.sqrt_beta[0], strict=True) if size]
    legend = names if few else ["median and middle 80% of the channels"]
    about = (
        f"Gauss quadrature with {stored.order} nodes for each of the {len(nodes):,} non-zero "
        f"channels. The mean λ is {(nodes * weights).sum(1).mean():.3f}: a channel that neighbours "
        "share lies near 0, noise near 1, and one that alternates between neighbours near 2."
    )
    charts = (
        figure(density, "Mean over the channels, smoothed"),
        figure(below, "Each channel", legend),
    )
    return joined([note(about), side_by_side(*charts)])


def quadrature(gamma: Floats, sqrt_beta: Floats) -> tuple[Floats, Floats]:
    """Each non-zero channel's Gauss nodes λ and weights, as (channels, K).

    The weights sum to 1, and Σ weight·g(λ) = xᵀg(L)x / xᵀx for any g of degree under 2K. K
    multiplies do not give γ_K, so only T's leading K×K block is used.
    """
    alive = sqrt_beta[0] > 0
    rules = [_rule(*channel) for channel in zip(gamma.T[alive], sqrt_beta.T[alive], strict=True)]
    nodes, weights = np.reshape(rules, (-1, 2, len(gamma) - 1)).swapaxes(0, 1)
    return nodes, weights


def smoothed_density(nodes: Floats, weights: Floats, eigenvalues: Floats) -> Floats:
    """The channels' mean density at the evenly spaced `eigenvalues`, from 0 to 2.

    K nodes say nothing about detail finer than their spacing, which sets the blur.
    """
    mass, edges = np.histogram(nodes, len(eigenvalues), (0, 2), weights=weights / len(weights))
    centres, width = (edges[:-1] + edges[1:]) / 2, 1.2 / max(nodes.shape[1], 4)
    # Mirrored at 0 and 2, so that no energy leaks out of the spectrum.
    distances = eigenvalues[:, None] - np.stack([centres, -centres, 4 - centres])[:, None]
    bumps = np.exp(-0.5 * (distances / width) ** 2).sum(0) / (width * np.sqrt(2 * np.pi))
    return np.asarray(bumps @ mass)


def _rule(gamma: Floats, sqrt_beta: Floats) -> tuple[Floats, Floats]:
    mu, vectors = np.linalg.eigh(np.diag(gamma[:-1]) + np.diag(sqrt_beta[1:-1], -1))
    return (1 - mu).clip(0, 2), vectors[0] ** 2


def _tridiagonal(run: RunFolder) -> Polynomials | None:
    stored = run.record.views[0].polynomials if run.record.views else None
    if stored is None or not find_basis(stored.basis).adaptive:
        return None
    return stored if stored.order and stored.sqrt_beta[0].any() else None


def _highest_eigenvalue(run: RunFolder) -> float:
    """The λ above which the features have next to no energy."""
    # Fewer nodes than this stop well short of the spectrum's end.
    if (stored := _tridiagonal(run)) is None or stored.order < _ENOUGH_NODES:
        return 2
    nodes, weights = quadrature(stored.gamma, stored.sqrt_beta)
    return float(np.median(np.where(weights > 0, nodes, 0).max(axis=1))) + 1 / stored.order**2


def _responses(run: RunFolder, seed: int) -> Floats:
    found = run.seed(seed).filter()
    assert found is not None
    responses = found.response(_EIGENVALUES)
    used = responses.any(axis=0)
    # An all-zero channel has no filter, and would drag the median of many towards 0.
    return responses[:, used] if used.size > len(COLOURS) and used.any() else responses


def _channel_names(run: RunFolder) -> list[str]:
    """Of the first view, which is the spectral one if the run has any."""
    if not (views := run.record.views):
        return []
    return views[0].channel_names or [f"channel {at}" for at in range(views[0].channels)]


def _over_spectrum(y_label: str) -> Axes:
    axes = new_chart("eigenvalue λ", y_label)
    axes.set_xlim(0, 2)
    return axes


def _draw_lines(axes: Axes, curves: Floats) -> None:
    for index, curve in enumerate(curves.T):
        axes.plot(_EIGENVALUES, curve, color=colour(index), linewidth=1.4)


def _draw_band(axes: Axes, curves: Floats) -> Floats:
    """Many curves, as their median and middle 80%. Returns those three lines."""
    sample = curves[:, :: -(-curves.shape[1] // _FAINT_LINES)]
    axes.plot(_EIGENVALUES, sample, color="grey", alpha=0.2, linewidth=0.6, zorder=1)
    low, middle, high = band = np.quantile(curves, [0.1, 0.5, 0.9], axis=1)
    axes.fill_between(_EIGENVALUES, low, high, color=colour(0), alpha=0.25, linewidth=0)
    axes.plot(_EIGENVALUES, middle, color=colour(0), linewidth=2)
    return band.T


def _set_limits(axes: Axes, curves: Floats, highest: float) -> None:
    """A polynomial grows huge beyond the graph's own eigenvalues, and would flatten the rest."""
    values = curves[: np.searchsorted(_EIGENVALUES, highest, "right")]
    axes.axvspan(min(highest, 2), 2, color="grey", alpha=0.12, linewidth=0)
    first, last = np.quantile(values, [0.2, 0.8])
    room = 3 * max(last - first, abs(first), abs(last)) or np.inf
    low, high = max(values.min(), first - room), min(values.max(), last + room)
    margin = 0.08 * (high - low) or 0.5
    axes.set_ylim(min(low, 0) - margin, high + margin)
