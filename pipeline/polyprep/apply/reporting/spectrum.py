"""Where the features' energy lies over the Laplacian's eigenvalues, read off the stored T."""

import numpy as np

from polyprep.inputs.transforms import Floats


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
