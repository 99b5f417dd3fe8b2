"""Favard's basis: any γ and positive √β give polynomials that are orthonormal for some weight."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from polyprep.core.errors import InputError
from polyprep.nn.bases.basis import Basis
from polyprep.nn.bases.recurrence import Step, recur
from polyprep.nn.bases.space import AnyArray, Space, library, like

SQRT_BETA_FLOOR = 0.01  # a learned √β is kept at or above this


def favard(space: Space, x: AnyArray, order: int, gamma: Any, sqrt_beta: Any) -> Iterator[AnyArray]:
    """x_0 = x/√β_0 and x_(k+1) = (P x_k - γ_k x_k - √β_k x_(k-1))/√β_(k+1)."""
    gamma, sqrt_beta = checked_parameters(x, order, gamma, sqrt_beta)
    return recur(space, x / sqrt_beta[0], favard_steps(gamma[:-1], sqrt_beta[1:]))


def checked_parameters(
    x: AnyArray, order: int, gamma: Any, sqrt_beta: Any
) -> tuple[AnyArray, AnyArray]:
    """γ and √β with a row for each hop, ready to broadcast over the channels of `x`."""
    gamma = _per_hop("gamma", gamma, x, order)
    sqrt_beta = _per_hop("sqrt_beta", sqrt_beta, x, order)
    # Tensors are left unchecked: reading one would stall a GPU at every training step.
    if library(x) is np and not (np.isfinite(gamma + sqrt_beta) & (sqrt_beta > 0)).all():
        raise InputError("Favard's gamma must be finite, and its sqrt_beta finite and positive.")
    return gamma, sqrt_beta


def favard_steps(gamma: AnyArray, sqrt_beta: AnyArray) -> list[Step]:
    """The steps for γ_0..γ_(K-1) and √β_1..√β_K."""
    scale = 1 / sqrt_beta
    back = [0, *(-sqrt_beta[:-1] * scale[1:])]
    return list(zip(scale, -gamma * scale, back, strict=False))


def _per_hop(name: str, given: Any, x: AnyArray, order: int) -> AnyArray:
    """`given` as (order+1, 1) or (order+1, channels). Values for later hops are ignored."""
    try:
        values = like(given, x)
    except (TypeError, ValueError) as error:
        raise InputError(f"Favard's {name} must be numbers: {error}") from error
    if values.ndim == 0:
        return library(x).broadcast_to(values, (order + 1,))[:, None]
    if len(values) <= order or values.shape[1:] not in ((), (1,), x.shape[1:]):
        raise InputError(
            f"Favard's {name} has shape {tuple(values.shape)}. At order {order} it must be a "
            f"number, or have shape ({order + 1},) or ({order + 1}, {x.shape[1]})."
        )
    return values[: order + 1].reshape(order + 1, -1)


FAVARD = Basis("favard", favard, {"gamma": 0.0, "sqrt_beta": 1.0}, learnable=True)
