"""From another store's spectral vectors to those that a run was trained on."""

import math

import numpy as np
import torch
from torch import Tensor

from polyprep.core.arrays import Floats
from polyprep.store.polynomials import Polynomials


def limits(trained: Polynomials) -> Floats:
    """(terms, 1): the size at which each term is capped, on a graph that has changed.

    A vector of the training store has a length of at most √N, so none of its values was larger.
    Its polynomial can soar at eigenvalues that the training graph lacked, most of all for a rare
    word. One such channel would drown all the others. Term 0 is the node's own value.
    """
    return np.array([np.inf, *[1.01 * math.sqrt(trained.nodes)] * trained.order])[:, None]


class Conversion:
    """Called on (rows, stored terms, channels), it gives the training store's terms."""

    def __init__(self, stored: Polynomials, trained: Polynomials) -> None:
        self._matrix = torch.tensor(stored.expressing(trained)).float()
        self._most = torch.tensor(limits(trained)).float()
        self.row_values = self._matrix[0].numel()

    def __call__(self, vectors: Tensor) -> Tensor:
        matrix, most = self._matrix.to(vectors.device), self._most.to(vectors.device)
        return torch.einsum("njc,kjc->nkc", vectors.float(), matrix).clamp(-most, most).contiguous()
