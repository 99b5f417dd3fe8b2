"""The layers that are not convolutions, from the optional PyTorch Geometric."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from polyprep.core.errors import InputError

_HEADS = 8
_SAMPLED = 5


def require_pyg(model: str) -> None:
    try:
        _pyg()
    except ImportError as error:
        raise InputError(
            f"The {model} model needs PyTorch Geometric ({error}). "
            "Install it with: pip install torch-geometric"
        ) from error


def _pyg() -> Any:
    return import_module("torch_geometric.nn")


class _Unweighted(nn.Module):
    """A layer that takes no edge weights, and with `sampled` only a few neighbours of each node."""

    def __init__(self, layer: nn.Module, sampled: bool = False) -> None:
        super().__init__()
        self.layer, self.sampled = layer, sampled

    def forward(self, x: Tensor, edges: Tensor, weights: Tensor | None) -> Any:
        return self.layer(x, self._sample(edges) if self.sampled else edges)

    def _sample(self, edges: Tensor) -> Tensor:
        """The edges must be sorted by target. Evaluation always draws the same sample."""
        degree, device = edges[1].bincount(), edges.device
        degree = degree[degree > 0, None]
        generator = None if self.training else torch.Generator(device).manual_seed(0)
        draws = torch.randint(2**31, (len(degree), _SAMPLED), generator=generator, device=device)
        return edges[:, (degree.cumsum(0) - degree + draws % degree).flatten()]


def gat(inputs: int, outputs: int) -> nn.Module:
    heads = _HEADS if outputs % _HEADS == 0 and outputs > _HEADS else 1
    return _Unweighted(_pyg().GATConv(inputs, outputs // heads, heads))


def arma(inputs: int, outputs: int) -> Any:
    return _pyg().ARMAConv(inputs, outputs, num_stacks=2, act=None)


def sage_max(inputs: int, outputs: int) -> nn.Module:
    return _Unweighted(_pyg().SAGEConv(inputs, outputs, aggr="max"))


def sage_lstm(inputs: int, outputs: int) -> nn.Module:
    """It samples, as GraphSAGE does: an LSTM would pad every node to the largest degree."""
    return _Unweighted(_pyg().SAGEConv(inputs, outputs, aggr="lstm"), sampled=True)


LAYERS: dict[str, Callable[[int, int], nn.Module]] = {
    "gat": gat,
    "arma": arma,
    "sage-max": sage_max,
    "sage-lstm": sage_lstm,
}
UNWEIGHTED = "gat", "sage-max", "sage-lstm"
