"""The sections over λ: what the filters do, and where the features' energy lies."""

import numpy as np
from matplotlib.axes import Axes

from polyprep.reporting.charts import COLOURS, colour, figure, new_chart, side_by_side
from polyprep.reporting.markup import Html, joined, note
from polyprep.reporting.spectrum import Array, quadrature, smoothed_density
from polyprep.training.runs import Run

_EIGENVALUES = np.linspace(0, 2, 161)
_FAINT_LINES = 40


def filter_responses(run: Run) -> Html:
    best, seeds = run.best_seed(), run.record.seeds
    if run.filter(best) is None:
        return note(_why_no_filter(run))
    medians = np.transpose([np.median(_responses(run, seed), axis=1) for seed in seeds])
    responses, names = _responses(run, best), _channel_names(run)
    by_channel, by_seed = _over_spectrum("h(λ)"), _over_spectrum("h(λ)")
    _draw_lines(by_seed, medians)
    if responses.shape[1] <= len(COLOURS):
        _draw_lines(by_channel, responses)
        legend = names if len(names) == responses.shape[1] else []
    else:
        _draw_crowd(by_channel, responses)
        legend = ["median and middle 80% of the channels; a sample of them in grey"]
    return joined(
        [
            note(
                "h(λ) is the factor by which a filter multiplies the part of a channel that lies "
                "at eigenvalue λ of the Laplacian. A falling curve smooths over neighbours, and a "
                "rising one brings out differences from them. Where a channel has no energy, its "
                "curve has no effect, and may take any value."
            ),
            side_by_side(
                figure(by_channel, f"Each channel's filter, seed {best}", legend),
                figure(by_seed, "Each seed's median filter", [f"seed {seed}" for seed in seeds]),
            ),
        ]
    )


def spectral_density(run: Run) -> Html:
    if run.record.store is None or run.record.store["basis"] != "optbasis":
        return note("This is read off an OptBasis store, and the run was not trained on one.")
    stored = run.recurrence()
    if stored.order == 0 or not stored.sqrt_beta[0].any():
        return note("This needs an order of at least 1, and a channel that is not all zero.")
    nodes, weights = quadrature(stored.gamma, stored.sqrt_beta)
    density, below = _over_spectrum("density"), _over_spectrum("share of energy up to λ")
    smooth = smoothed_density(nodes, weights, _EIGENVALUES)
    density.fill_between(_EIGENVALUES, smooth, color=colour(0), alpha=0.2)
    density.plot(_EIGENVALUES, smooth, color=colour(0))
    density.set_ylim(bottom=0)
    shares = np.array([(weights * (nodes <= at)).sum(1) for at in _EIGENVALUES])
    few = len(nodes) <= len(COLOURS)
    (_draw_lines if few else _draw_crowd)(below, shares)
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


def _responses(run: Run, seed: int) -> Array:
    found = run.filter(seed)
    assert found is not None
    responses = found.response(_EIGENVALUES)
    used = responses.any(axis=0)
    # An all-zero channel has no filter, and would drag the median of many towards 0.
    return responses[:, used] if used.size > len(COLOURS) and used.any() else responses


def _why_no_filter(run: Run) -> str:
    settings = run.record.settings
    if run.record.store is not None:
        return f"The {settings['head']} head mixes the terms in its layers, and has no one filter."
    if settings["model"] == "optbasis":
        return "This model's polynomials depend on its hidden signal, so they are not saved."
    return f"The {settings['model']} model has no polynomial filter of its own to draw."


def _channel_names(run: Run) -> list[str]:
    if (store := run.record.store) is None:
        return []
    return list(store["channel_names"] or (f"channel {i}" for i in range(store["channels"])))


def _over_spectrum(y_label: str) -> Axes:
    axes = new_chart("eigenvalue λ", y_label)
    axes.set_xlim(0, 2)
    return axes


def _draw_lines(axes: Axes, curves: Array) -> None:
    for index, curve in enumerate(curves.T):
        axes.plot(_EIGENVALUES, curve, color=colour(index), linewidth=1.4)
    _frame(axes, curves)


def _draw_crowd(axes: Axes, curves: Array) -> None:
    sample = curves[:, :: -(-curves.shape[1] // _FAINT_LINES)]
    axes.plot(_EIGENVALUES, sample, color="grey", alpha=0.2, linewidth=0.6, zorder=1)
    low, middle, high = band = np.quantile(curves, [0.1, 0.5, 0.9], axis=1)
    axes.fill_between(_EIGENVALUES, low, high, color=colour(0), alpha=0.25, linewidth=0)
    axes.plot(_EIGENVALUES, middle, color=colour(0), linewidth=2)
    _frame(axes, band)


def _frame(axes: Axes, values: Array) -> None:
    """A polynomial soars beyond the graph's own eigenvalues, and would flatten all the rest."""
    first, last = np.quantile(values, [0.2, 0.8])
    reach = 4 * max(last - first, abs(first), abs(last))
    low, high = max(values.min(), first - reach), min(values.max(), last + reach)
    margin = 0.08 * (high - low) or 0.5
    axes.set_ylim(min(low, 0) - margin, high + margin)
