"""Heads: the ways to turn a row of one view into one scaled vector for the MLP.

To add one for spectral views, subclass `SpectralHead`, and put its name in `HEADS` and in
`settings.train.HeadName`.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from polyprep.models.learning.dropout import Dropout
from polyprep.models.mlp.defaults import MlpRecipe
from polyprep.models.mlp.fused import contract
from polyprep.models.mlp.scaling import RAW_SIGNALS, ROW_LENGTH, Scaling
from polyprep.models.mlp.terms import Terms
from polyprep.runs.filters import Filter, personalised_pagerank

_TELEPORT = 0.1
_SHORTEST_SKETCH = 0.1  # rows of zeros stay so, and keep a finite gradient


class Head(nn.Module):
    """`forward(vectors, index)` maps `vectors[index]` to (rows, width).

    Call `rescale`, or load a state and call `refresh`, before use.
    """

    width: int
    values_per_step = 0  # that a training step holds, however many rows it has

    def __init__(self, input_dropout: float) -> None:
        super().__init__()
        self.input_dropout = Dropout(input_dropout)

    def rescale(self, scaling: Scaling) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        """Work out what follows from a state that has just been loaded."""

    def constrain(self) -> None:
        """Bring the parameters back into range after a step."""

    def filter(self) -> Filter | None:
        """The one polynomial that the head applies to each channel, if there is one."""
        return None

    def values_per_row(self, device: torch.device) -> int:
        """About how many numbers a training step holds for each row."""
        return 6 * self.width


class PathHead(Head):
    """A view of one term has nothing to combine, and is only scaled."""

    gain: Tensor
    shift: Tensor

    def __init__(self, channels: int, input_dropout: float) -> None:
        super().__init__(input_dropout)
        self.width = channels
        self.register_buffer("gain", torch.ones(channels))
        self.register_buffer("shift", torch.zeros(channels))

    def rescale(self, scaling: Scaling) -> None:
        gain = 1 / scaling.spread.clip(min=torch.finfo().tiny)
        self.gain.copy_(torch.from_numpy(gain))
        self.shift.copy_(torch.from_numpy(-scaling.means[0] * gain))

    def forward(self, vectors: Tensor, index: Tensor) -> Tensor:
        scaled = torch.addcmul(self.shift, self._rows(vectors, index), self.gain)
        dropped: Tensor = self.input_dropout(scaled)
        return dropped

    def _rows(self, vectors: Tensor, index: Tensor) -> Tensor:
        return vectors[:, 0].index_select(0, index)


class RawHead(PathHead):
    """Counts, amounts and waiting times have heavy tails, so they pass through asinh before they
    are scaled. That is linear up to a column's usual size, and logarithmic beyond it."""

    usual: Tensor

    def __init__(self, channels: int, input_dropout: float) -> None:
        super().__init__(channels, input_dropout)
        self.register_buffer("usual", torch.ones(channels))

    def rescale(self, scaling: Scaling) -> None:
        super().rescale(scaling)
        self.usual.copy_(torch.from_numpy(scaling.usual))

    def _rows(self, vectors: Tensor, index: Tensor) -> Tensor:
        # The quotient may pass float32's range, where a decayed count was all but 0 in training.
        return (super()._rows(vectors, index) / self.usual).clamp(-1e30, 1e30).asinh()


class SketchHead(Head):
    """A sketch's direction says who the neighbours are. Its length says only how many they are, so
    every row is given the same."""

    def __init__(self, channels: int, input_dropout: float) -> None:
        super().__init__(input_dropout)
        self.width = channels

    def rescale(self, scaling: Scaling) -> None:
        """Its channels are alike already."""

    def forward(self, vectors: Tensor, index: Tensor) -> Tensor:
        rows = vectors[:, 0].index_select(0, index)
        factors = ROW_LENGTH / rows.norm(dim=1, keepdim=True).clamp(min=_SHORTEST_SKETCH)
        dropped: Tensor = self.input_dropout(rows * factors)
        return dropped


class SpectralHead(Head):
    """Combines the K+1 terms of a basis, from the stored vectors."""

    def __init__(self, terms: Terms, recipe: MlpRecipe, input_dropout: float) -> None:
        super().__init__(input_dropout)
        self.terms = terms
        self.values_per_step = 0 if terms.is_stored else 10 * terms.hops**2 * terms.channels

    def rescale(self, scaling: Scaling) -> None:
        self.terms.rescale(scaling)

    def refresh(self) -> None:
        self.terms.refresh()

    def constrain(self) -> None:
        self.terms.constrain()

    def values_per_row(self, device: torch.device) -> int:
        return 6 * self.terms.hops * self.terms.channels


class _SumHead(SpectralHead):
    """z = Σ_k α_k g_k(P)x."""

    def __init__(self, terms: Terms, recipe: MlpRecipe, input_dropout: float) -> None:
        super().__init__(terms, recipe, input_dropout)
        self.width = terms.channels

    def forward(self, vectors: Tensor, index: Tensor) -> Tensor:
        weights = self.terms.weights(self._alpha())
        centred = contract(vectors, index, weights).add_(-(weights * self.terms.means).sum(0))
        dropped: Tensor = self.input_dropout(centred)
        return dropped

    def filter(self) -> Filter:
        return self.terms.as_filter(self._alpha())

    def values_per_row(self, device: torch.device) -> int:
        return 6 * self.width if device.type == "cpu" else super().values_per_row(device)

    def _alpha(self) -> Tensor:
        raise NotImplementedError


class FilterHead(_SumHead):
    """α is learned, starting from the identity filter.

    A channel's α is a part common to all channels plus its own. The common part learns from every
    row, where a rare word's own part sees only a few.
    """

    def __init__(self, terms: Terms, recipe: MlpRecipe, input_dropout: float) -> None:
        super().__init__(terms, recipe, input_dropout)
        self.alpha = nn.Parameter(terms.identity()[:, None])
        own = nn.Parameter(torch.zeros(terms.hops, terms.channels))
        self.alpha_by_channel = None if recipe.alpha == "shared" else own

    def _alpha(self) -> Tensor:
        return self.alpha if self.alpha_by_channel is None else self.alpha + self.alpha_by_channel


class PageRankHead(_SumHead):
    """α is held at personalised PageRank's, as in APPNP (Gasteiger et al. 2019).

    An MLP learns a hundred rows by heart before a learned α has left the identity.
    """

    alpha: Tensor

    def __init__(self, terms: Terms, recipe: MlpRecipe, input_dropout: float) -> None:
        super().__init__(terms, recipe, input_dropout)
        self.register_buffer("alpha", torch.zeros(terms.hops, terms.channels))

    def rescale(self, scaling: Scaling) -> None:
        super().rescale(scaling)
        alpha = self.terms.alpha_of(personalised_pagerank(self.terms.hops - 1, _TELEPORT))
        # Smoothing shrinks a column. One factor restores the usual size, so that the columns
        # which shrink most, those that neighbours do not share, stay the smallest.
        sizes = alpha.norm(dim=0)
        self.alpha.copy_(alpha / sizes[sizes > 0].median() if sizes.any() else alpha)

    def _alpha(self) -> Tensor:
        return self.alpha


class _HopEncoder(SpectralHead):
    """Gives each term its own linear layer."""

    def __init__(self, terms: Terms, recipe: MlpRecipe, input_dropout: float) -> None:
        super().__init__(terms, recipe, input_dropout)
        bound, self.hidden = terms.channels**-0.5, recipe.hidden
        weight = torch.empty(terms.hops, terms.channels, recipe.hidden).uniform_(-bound, bound)
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros(terms.hops, 1, recipe.hidden))
        self.dropout = Dropout(recipe.dropout)

    def encode(self, vectors: Tensor, index: Tensor) -> Tensor:
        """(hops, rows, hidden)"""
        terms = self.input_dropout(self.terms(vectors[:, : self.terms.hops].index_select(0, index)))
        return torch.baddbmm(self.bias, terms.transpose(0, 1), self.weight).relu()

    def values_per_row(self, device: torch.device) -> int:
        return super().values_per_row(device) + 6 * self.terms.hops * self.hidden


class ConcatHead(_HopEncoder):
    """The encoded terms side by side, as in SIGN (Frasca et al. 2020)."""

    def __init__(self, terms: Terms, recipe: MlpRecipe, input_dropout: float) -> None:
        super().__init__(terms, recipe, input_dropout)
        self.width = terms.hops * recipe.hidden

    def forward(self, vectors: Tensor, index: Tensor) -> Tensor:
        joined: Tensor = self.dropout(self.encode(vectors, index).transpose(0, 1).flatten(1))
        return joined


class AttentionHead(_HopEncoder):
    """Each row weighs its encoded terms against its first one, as in SAGN (Sun et al. 2021)."""

    def __init__(self, terms: Terms, recipe: MlpRecipe, input_dropout: float) -> None:
        super().__init__(terms, recipe, input_dropout)
        self.width = recipe.hidden
        self.query, self.key = nn.Linear(self.width, 1), nn.Linear(self.width, 1, bias=False)

    def forward(self, vectors: Tensor, index: Tensor) -> Tensor:
        encoded = self.encode(vectors, index)
        logits = functional.leaky_relu(self.query(encoded[0]) + self.key(encoded), 0.2)
        mixed: Tensor = self.dropout((logits.softmax(0) * encoded).sum(0) + encoded[0])
        return mixed


# By the kind of signal. Any other gets a `PathHead`.
ONE_TERM_HEADS: dict[str, type[PathHead | SketchHead]] = {
    "sketch": SketchHead,
    **dict.fromkeys(RAW_SIGNALS, RawHead),
}
HEADS: dict[str, type[SpectralHead]] = {
    "filter": FilterHead,
    "concat": ConcatHead,
    "attention": AttentionHead,
}
