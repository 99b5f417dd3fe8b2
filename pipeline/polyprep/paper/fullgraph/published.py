"""Settings and results of Guo and Wei, "Graph Neural Networks with Learnable and Optimal
Polynomial Bases" (ICML 2023), from the paper and the authors' repository.

JacobiConv's settings are from its own authors' repository, GraphPKU/JacobiConv.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A mean score, measured or published."""

    mean: float
    margin: float | None = None  # half the 95% interval; for the regression, a standard deviation


# The order; the learning rates and the weight decays, each for the linear layers, α, and γ and √β;
# the input's dropout, and the hidden layers'.
SETTINGS: dict[tuple[str, str], tuple[int, tuple[float, ...], tuple[float, ...], float, float]] = {
    ("optbasis", "chameleon"): (16, (0.01, 0.01), (1e-4, 1e-3), 0.2, 0.6),
    ("optbasis", "squirrel"): (20, (0.001, 0.03), (1e-7, 1e-3), 0, 0.5),
    ("optbasis", "actor"): (4, (0.005, 0.03), (1e-3, 1e-3), 0.6, 0.5),
    ("optbasis", "citeseer"): (2, (0.04, 0.005), (1e-3, 1e-3), 0.5, 0.5),
    ("optbasis", "pubmed"): (12, (0.04, 0.005), (1e-5, 1e-3), 0, 0),
    ("optbasis", "penn94"): (20, (0.04, 0.04), (1e-4, 1e-4), 0.1, 0.6),
    ("optbasis", "genius"): (20, (0.05, 0.02), (1e-8, 1e-7), 0, 0.3),
    ("optbasis", "twitch-gamer"): (20, (0.05, 0.01), (1e-7, 1e-5), 0, 0.2),
    ("favard", "chameleon"): (20, (0.04, 0.04, 0.02), (1e-6, 1e-5, 1e-7), 0.5, 0.5),
    ("favard", "squirrel"): (20, (0.05, 0.04, 0.0005), (1e-5, 1e-7, 1e-6), 0.5, 0.5),
    ("favard", "actor"): (16, (0.05, 0.05, 0.05), (1e-5, 1e-3, 1e-5), 0.7, 0.7),
    ("favard", "citeseer"): (8, (0.001, 0.001, 0.001), (1e-6, 1e-6, 1e-8), 0.7, 0.9),
    ("favard", "pubmed"): (8, (0.05, 0.005, 0.005), (1e-3, 1e-6, 1e-6), 0, 0.5),
    ("favard", "penn94"): (20, (0.03, 0.05, 0.05), (1e-5, 1e-7, 1e-8), 0.2, 0.7),
    ("favard", "genius"): (16, (0.05, 0.001, 0.02), (1e-8, 1e-8, 1e-6), 0, 0.2),
    ("favard", "twitch-gamer"): (16, (0.02, 0.04, 0.04), (1e-7, 1e-7, 1e-6), 0, 0.9),
    ("jacobiconv", "chameleon"): (10, (0.05, 0.05, 0.01), (0, 5e-4, 1e-4), 0.6, 0.5),
    ("jacobiconv", "squirrel"): (10, (0.01, 0.05, 0.01), (5e-5, 0, 0), 0.4, 0.1),
    ("jacobiconv", "actor"): (10, (0.05, 0.01, 0.05), (1e-3, 1e-3, 5e-4), 0.9, 0.7),
    ("jacobiconv", "citeseer"): (10, (0.05, 0.01, 0.001), (5e-5, 1e-3, 0), 0.9, 0.8),
    ("jacobiconv", "pubmed"): (10, (0.05, 0.05, 0.05), (5e-4, 0, 5e-4), 0, 0.5),
}
# Jacobi's a and b, and the bound on each hop's factor. Actor's published a is -1, which is just
# outside the range where the polynomials are orthogonal.
JACOBI = {
    "chameleon": (0.0, 0.0, 2.0),
    "squirrel": (0.5, 0.25, 2.0),
    "actor": (-0.999, 0.5, 1.0),
    "citeseer": (-0.5, -0.5, 0.5),
    "pubmed": (1.5, 0.25, 0.5),
}

# Test accuracy in per cent, over 20 balanced splits.
_DATASETS = "chameleon", "squirrel", "actor", "citeseer", "pubmed"
_MEANS = {
    "mlp": (46.59, 31.01, 40.18, 76.52, 86.14),
    "gcn": (60.81, 45.87, 33.26, 79.85, 86.79),
    "chebnet": (59.51, 40.81, 37.42, 79.33, 87.82),
    "arma": (60.21, 36.27, 37.67, 80.04, 86.93),
    "appnp": (52.15, 35.71, 39.76, 80.47, 88.13),
    "gprgnn": (67.49, 50.43, 39.91, 80.13, 88.46),
    "bernnet": (68.53, 51.39, 41.71, 80.08, 88.51),
    "chebnetii": (71.37, 57.72, 41.75, 80.53, 88.93),
    "jacobiconv": (74.20, 57.38, 41.17, 80.78, 89.62),
    "favard": (72.32, 63.49, 43.05, 81.89, 90.90),
    "optbasis": (74.26, 63.62, 42.39, 80.58, 90.30),
}
_MARGINS = {"favard": (1.90, 1.47, 0.53, 0.63, 0.27), "optbasis": (0.74, 0.76, 0.52, 0.82, 0.19)}

ACCURACY = {
    (model, dataset): Estimate(
        means[i] / 100, _MARGINS[model][i] / 100 if model in _MARGINS else None
    )
    for model, means in _MEANS.items()
    for i, dataset in enumerate(_DATASETS)
}

REGRESSION_MSE = {
    "optbasis": Estimate(0.0058, 0.0157),
    "chebyshev-interp": Estimate(0.1501, 0.2433),
    "favard": Estimate(0.3175, 0.2840),
    "bernstein": Estimate(0.4231, 0.4918),
    "monomial": Estimate(3.9076, 2.9263),
}
