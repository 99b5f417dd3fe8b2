"""Heads: the ways to turn a row of one view into one scaled vector for the MLP.

To add one for spectral views, subclass `SpectralHead`, and put its name in `_SPECTRAL_HEADS` and in
`settings.train.HeadName`.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from polyprep.models.mlp.recipe import MlpRecipe
from polyprep.models.mlp.scaling import RAW_SIGNALS, ROW_LENGTH, Scaling
from polyprep.models.mlp.terms import Terms
from polyprep.models.mlp.weighted_sum import weighted_sum
from polyprep.nn.dropout import Dropout
from polyprep.runs.filters import Filter, personalised_pagerank
from polyprep.runs.records import TrainedView

_SHORTEST_SKETCH = 0.1  # rows of zeros stay so, and keep a finite gradient


class Head(nn.Module):
    """`forward(vectors, index)` maps `vectors[index]` to (rows, width)."""

    values_per_step = 0  # that a training step holds, however many rows it has

    def __init__(self, width: int, input_dropout: float) -> None:
        super().__init__()
        self.width, self.input_dropout = width, Dropout(input_dropout)

    def rescale(self, scaling: Scaling) -> None:
        """Take in the sizes of the view's columns, before training."""

    def filter(self) -> Filter | None:
        """The one polynomial that the head applies to each channel, if there is one."""
        return None

    def values_per_row(self, device: torch.device) -> int:
        """About how many numbers a training step holds for each row."""
        return 6 * self.width


class ScalingHead(Head):
    """A view of one term has nothing to combine, and is only scaled.

    Raw counts, amounts and waiting times have heavy tails, so they pass through asinh first. That
    is linear up to a column's `usual` size, and logarithmic beyond it.
    """

    gain: Tensor
    shift: Tensor
    usual: Tensor | None

    def __init__(self, channels: int, input_dropout: float, is_raw: bool) -> None:
        super().__init__(channels, input_dropout)
        self.register_buffer("gain", torch.ones(channels))
        self.register_buffer("shift", torch.zeros(channels))
        self.register_buffer("usual", torch.ones(channels) if is_raw else None)

    def rescale(self, scaling: Scaling) -> None:
        gain = 1 / scaling.spread.clip(min=torch.finfo().tiny)
        self.gain.copy_(torch.from_numpy(gain))
        self.shift.copy_(torch.from_numpy(-scaling.means[0] * gain))
        if self.usual is not None:
            self.usual.copy_(torch.from_numpy(scaling.usual))

    def forward(self, vectors: Tensor, index: Tensor) -> Tensor:
        rows = vectors[:, 0].index_select(0, index)
        if self.usual is not None:
            # The quotient may pass float32's range, where a faded count was all but 0 in training.
            rows = (rows / self.usual).clamp(-1e30, 1e30).asinh()
        return self.input_dropout(torch.addcmul(self.shift, rows, self.gain))


class SketchHead(Head):
    """A sketch's direction says who the neighbours are. Its length says only how many they are, so
    every row is given the same."""

    def forward(self, vectors: Tensor, index: Tensor) -> Tensor:
        rows = vectors[:, 0].index_select(0, index)
        factors = ROW_LENGTH / rows.norm(dim=1, keepdim=True).clamp(min=_SHORTEST_SKETCH)
        return self.input_dropout(rows * factors)


class SpectralHead(Head):
    """Combines the K+1 terms of a basis, from the stored vectors."""

    def __init__(self, terms: Terms, recipe: MlpRecipe, input_dropout: float) -> None:
        super().__init__(terms.channels, input_dropout)
        self.terms = terms
        self.values_per_step = 0 if terms.is_stored else 10 * terms.hops**2 * terms.channels

    def rescale(self, scaling: Scaling) -> None:
        self.terms.rescale(scaling)

    def values_per_row(self, device: torch.device) -> int:
        return 6 * self.terms.hops * self.terms.channels


class FilterHead(SpectralHead):
    """z = Σ_k α_k g_k(P)x.

    A learned α starts at the identity filter. A channel's α is a part common to all channels plus
    its own. The common part learns from every row, where a rare word's own part sees only a few.

    An MLP learns a hundred rows by heart before such an α has moved. So α may instead be held at
    personalised PageRank's, as in APPNP (Gasteiger et al. 2019).
    """

    alpha: Tensor

    def __init__(self, terms: Terms, recipe: MlpRecipe, input_dropout: float) -> None:
        super().__init__(terms, recipe, input_dropout)
        self.is_pagerank, zeros = recipe.is_pagerank, torch.zeros(terms.hops, terms.channels)
        if self.is_pagerank:
            self.register_buffer("alpha", zeros)
        else:
            self.alpha = nn.Parameter(terms.identity()[:, None])
        has_own = recipe.alpha not in ("shared", "pagerank")
        self.alpha_by_channel = nn.Parameter(zeros) if has_own else None

    def rescale(self, scaling: Scaling) -> None:
        super().rescale(scaling)
        if self.is_pagerank:
            alpha = self.terms.alpha_of(personalised_pagerank(self.terms.hops - 1))
            # Smoothing shrinks a column. One factor restores the usual size, so that the columns
            # which shrink most, those that neighbours do not share, stay the smallest.
            sizes = alpha.norm(dim=0)
            self.alpha.copy_(alpha / sizes[sizes > 0].median() if sizes.any() else alpha)

    def forward(self, vectors: Tensor, index: Tensor) -> Tensor:
        weights = self.terms.weights(self._alpha())
        centred = weighted_sum(vectors, index, weights).add_(-(weights * self.terms.means).sum(0))
        return self.input_dropout(centred)

    def filter(self) -> Filter:
        return self.terms.as_filter(self._alpha())

    def values_per_row(self, device: torch.device) -> int:
        return 6 * self.width if device.type == "cpu" else super().values_per_row(device)

    def _alpha(self) -> Tensor:
        return self.alpha if self.alpha_by_channel is None else self.alpha + self.alpha_by_channel


class ConcatHead(SpectralHead):
    """A linear layer for each term, and the results side by side: SIGN (Frasca et al. 2020)."""

    def __init__(self, terms: Terms, recipe: MlpRecipe, input_dropout: float) -> None:
        super().__init__(terms, recipe, input_dropout)
        self.width, self.hidden = terms.hops * recipe.hidden, recipe.hidden
        bound = terms.channels**-0.5
        weight = torch.empty(terms.hops, terms.channels, recipe.hidden).uniform_(-bound, bound)
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros(terms.hops, 1, recipe.hidden))
        self.dropout = Dropout(recipe.dropout)

    def forward(self, vectors: Tensor, index: Tensor) -> Tensor:
        terms = self.input_dropout(self.terms(vectors[:, : self.terms.hops].index_select(0, index)))
        encoded = torch.baddbmm(self.bias, terms.transpose(0, 1), self.weight).relu()
        return self.dropout(self._join(encoded))

    def values_per_row(self, device: torch.device) -> int:
        return super().values_per_row(device) + 6 * self.terms.hops * self.hidden

    def _join(self, encoded: Tensor) -> Tensor:
        """From (hops, rows, hidden) to (rows, width)."""
        return encoded.transpose(0, 1).flatten(1)


class AttentionHead(ConcatHead):
    """The same layers, whose results each row weighs against its first: SAGN (Sun et al. 2021)."""

    def __init__(self, terms: Terms, recipe: MlpRecipe, input_dropout: float) -> None:
        super().__init__(terms, recipe, input_dropout)
        self.width = recipe.hidden
        self.query, self.key = nn.Linear(self.width, 1), nn.Linear(self.width, 1, bias=False)

    def _join(self, encoded: Tensor) -> Tensor:
        logits = functional.leaky_relu(self.query(encoded[0]) + self.key(encoded), 0.2)
        return (logits.softmax(0) * encoded).sum(0) + encoded[0]


_SPECTRAL_HEADS: dict[str | None, type[SpectralHead]] = {
    "filter": FilterHead,
    "concat": ConcatHead,
    "attention": AttentionHead,
}


def make_head(view: TrainedView, recipe: MlpRecipe, input_dropout: float) -> Head:
    if view.polynomials and recipe.basis:
        terms = Terms(recipe.basis, view.polynomials)
        return _SPECTRAL_HEADS[recipe.head](terms, recipe, input_dropout)
    if view.is_sketch:
        return SketchHead(view.channels, input_dropout)
    return ScalingHead(view.channels, input_dropout, is_raw=view.signal_kind in RAW_SIGNALS)
