"""A basis's terms as linear maps of the stored vectors, differentiable in Favard's γ and √β."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from polyprep.models.mlp.scaling import Scaling
from polyprep.nn.bases import SQRT_BETA_FLOOR, coordinates, find_basis
from polyprep.nn.bases.favard import FAVARD
from polyprep.runs.filters import Filter
from polyprep.store.polynomials import Polynomials


class Terms(nn.Module):
    """Term k of a channel is gain[k] · (g_k(P)x - its mean), where `Scaling` gives both.

    The basis that is stored needs no change of basis, and is scaled so that its first term is x.
    Call `rescale`, or load a state and call `refresh`, before use.
    """

    hops: int
    channels: int
    gain: Tensor
    means: Tensor
    change: Tensor
    diagonal: Tensor
    off_diagonal: Tensor

    def __init__(self, basis: str, stored: Polynomials) -> None:
        super().__init__()
        self.basis, self.stored, self.is_stored = basis, stored, basis == stored.basis
        self.learns = find_basis(basis).learnable and not self.is_stored
        self.hops, self.channels = shape = stored.gamma.shape
        # float64, since a column may be far larger or smaller than its scaled terms.
        self.register_buffer("gain", torch.ones(shape, dtype=torch.float64))
        self.register_buffer("means", torch.zeros(shape))
        if self.learns:
            self.gamma = nn.Parameter(torch.zeros(shape))
            self.sqrt_beta = nn.Parameter(torch.ones(shape))

    def rescale(self, scaling: Scaling) -> None:
        self.gain[:] = torch.from_numpy(1 / scaling.size)
        self.means.copy_(torch.from_numpy(scaling.means))
        if self.is_stored:
            # Only here is the first term the one that holds a column's mean.
            self.gain[0] = torch.from_numpy(1 / scaling.spread)
        self.refresh()

    def refresh(self) -> None:
        """Work out what follows from `gain`, which has just been set or loaded."""
        stored, gain = self.stored, self.gain.cpu().numpy()
        if self.is_stored:
            derived = {"change": stored.sizes * gain}
        elif self.learns:
            lengths = np.vstack([stored.sizes[0] * gain[0], stored.sqrt_beta[1:]])
            derived = {"diagonal": stored.gamma, "off_diagonal": lengths}
        else:
            derived = {"change": stored.coordinates(self.basis) * gain[:, None]}
        for name, values in derived.items():
            tensor = torch.tensor(values, dtype=torch.float32, device=self.gain.device)
            self.register_buffer(name, tensor, persistent=False)

    def identity(self) -> Tensor:
        return torch.tensor(find_basis(self.basis).identity(self.hops - 1), dtype=torch.float32)

    def alpha_of(self, filter: Filter) -> Tensor:
        """The α that gives this filter on the stored basis. It undoes `as_filter`."""
        on_stored = replace(filter, alpha=np.broadcast_to(filter.alpha, self.gain.shape))
        weights, sizes = on_stored.weights_on(self.stored), self.stored.sizes
        alpha = np.divide(weights, sizes, out=np.zeros_like(weights), where=sizes > 0)
        return (torch.from_numpy(alpha) * self.gain[0] / self.gain).float()

    def weights(self, alpha: Tensor) -> Tensor:
        """C, such that Σ_k α_k · term k = Σ_j C[j] · (stored vector j - means[j])."""
        return alpha * self.change if self.is_stored else (alpha[:, None] * self._matrix()).sum(0)

    def forward(self, vectors: Tensor) -> Tensor:
        """Every term, for stored vectors of shape (rows, hops, channels)."""
        centred = vectors - self.means
        if self.is_stored:
            return centred * self.change
        with torch.autocast(vectors.device.type, enabled=False):
            return torch.einsum("njc,kjc->nkc", centred, self._matrix())

    def constrain(self) -> None:
        if self.learns:
            self.sqrt_beta.data.clamp_(min=SQRT_BETA_FLOOR)

    def as_filter(self, alpha: Tensor) -> Filter:
        """Σ_k α_k · term k as a polynomial in P, leaving out the factor gain[0] and the mean."""
        scaled = (alpha * self.gain / self.gain[0]).numpy(force=True)
        if self.is_stored:
            return Filter(FAVARD.name, scaled * self.stored.alive, self.stored.rule)
        learned = {name: p.double().numpy(force=True) for name, p in self.named_parameters()}
        return Filter(self.basis, scaled, learned)

    def _matrix(self) -> Tensor:
        if not self.learns:
            return self.change
        rule = {"gamma": self.gamma, "sqrt_beta": self.sqrt_beta}
        found: Tensor = coordinates(
            self.basis, self.diagonal, self.off_diagonal, self.hops - 1, **rule
        )
        return found
