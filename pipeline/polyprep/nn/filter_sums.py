"""Σ_k α_k g_k(P)x and its gradients, for a symmetric P.

Autograd would keep every intermediate of every hop and pass over each several times. Written
out, a backward pass costs about as much as a forward one: K multiplies by P itself.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from polyprep.nn.bases.classical import chebyshev
from polyprep.nn.bases.favard import favard_steps
from polyprep.nn.bases.optbasis import lanczos
from polyprep.nn.bases.recurrence import clenshaw
from polyprep.nn.bases.space import Space


def _weighted_sum(space: Space, weights: Tensor, signals: Iterator[Tensor]) -> Tensor:
    total = weights[0] * next(signals)
    for weight, signal in zip(weights[1:], signals, strict=True):
        total = space.add(total, weight, signal)
    return total


class ChebyshevSum(torch.autograd.Function):
    """Σ_k c_k T_k(P)x. It keeps no hop, since ⟨g, T_k(P)x⟩ = ⟨T_k(P)g, x⟩."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, coefficients: Tensor, space: Space) -> Tensor:
        ctx.save_for_backward(x, coefficients)
        ctx.space = space
        return _weighted_sum(space, coefficients, chebyshev(space, x, len(coefficients) - 1))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (x, coefficients), space = ctx.saved_tensors, ctx.space
        by_x, by_coefficient = torch.zeros_like(x), []
        for k, term in enumerate(chebyshev(space, gradient.contiguous(), len(coefficients) - 1)):
            by_x = space.add(by_x, coefficients[k], term)
            by_coefficient.append(space.dot(term, x))
        return by_x, torch.stack(by_coefficient), None


class OptBasisSum(torch.autograd.Function):
    """Σ_k α_k v_k, where v_k = p_k(P)x and the polynomials p_k themselves depend on x.

    Differentiating ⟨v_j, v_k⟩ = δ_jk gives the change in each p_k. So for an incoming gradient g,
    and h_k = ⟨g, v_k⟩ (the gradient of α_k), the gradient of x is

        Σ_k α_k p_k(P) r_k,  where  r_k = g - h_k v_k - 2 Σ_(j<k) h_j v_j.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, alpha: Tensor, space: Space) -> Tensor:
        vectors, gamma, sqrt_beta = lanczos(space, x, len(alpha) - 1)
        gamma = [*gamma, torch.zeros_like(sqrt_beta[0])]
        ctx.save_for_backward(alpha, torch.stack(gamma), torch.stack(sqrt_beta), *vectors)
        ctx.space = space
        return _weighted_sum(space, alpha, iter(vectors))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (alpha, gamma, sqrt_beta, *vectors), space = ctx.saved_tensors, ctx.space
        gradient = gradient.contiguous()
        h = torch.stack([space.dot(gradient, vector) for vector in vectors])
        if not ctx.needs_input_grad[0]:
            return None, h, None
        # A channel that is used up has p_k = 0 from there on.
        alpha, sqrt_beta = alpha * (sqrt_beta > 0), torch.where(sqrt_beta > 0, sqrt_beta, 1)

        def signals() -> Iterator[Tensor]:
            r = space.add(_weighted_sum(space, -2 * h, iter(vectors)), 1, gradient)
            for k in reversed(range(len(vectors))):
                r = space.add(r, h[k], vectors[k])
                yield alpha[k] * r
                r = space.add(r, h[k], vectors[k])

        by_x = clenshaw(space, favard_steps(gamma[:-1], sqrt_beta[1:]), signals())
        return by_x / sqrt_beta[0], h, None
