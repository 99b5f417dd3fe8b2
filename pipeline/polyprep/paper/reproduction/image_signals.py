"""The regression's samples: images as signals on a grid, and their truly filtered versions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.nn import PolynomialFilter
from polyprep.nn.bases import chebyshev_nodes

SIDE = 100
_EXACT_ORDER = 64  # interpolation of this degree gives the true filters to float64's precision
_YUV = np.array([[0.299, 0.587, 0.114], [-0.14713, -0.28886, 0.436], [0.615, -0.51499, -0.10001]])
_OFFSET = np.array([0, 64, 64])

RESPONSES: dict[str, Callable[[Any], Any]] = {
    "low": lambda eigenvalue: np.exp(-10 * eigenvalue**2),
    "high": lambda eigenvalue: 1 - np.exp(-10 * eigenvalue**2),
    "reject": lambda eigenvalue: 1 - np.exp(-10 * (eigenvalue - 1) ** 2),
}
PATTERNS = (
    ("reject", "low", "high"),
    ("high", "high", "low"),
    ("high", "low", "high"),
    ("low", "reject", "reject"),
)


class Samples(NamedTuple):
    """Sample s is the columns 3s to 3s+2: the Y, U and V of one image, under one pattern."""

    edges: Tensor  # without the self loops that the operator has
    signals: Tensor
    targets: Tensor


def make_samples(images: Sequence[Location], side: int = SIDE) -> Samples:
    edges = grid_edges(side)
    signals = torch.tensor(np.hstack([np.tile(yuv(i, side), len(PATTERNS)) for i in images]))
    eigenvalues = 1 - chebyshev_nodes(_EXACT_ORDER)
    values = [RESPONSES[name](eigenvalues) for pattern in PATTERNS for name in pattern]
    true = PolynomialFilter(signals.shape[1], _EXACT_ORDER, "chebyshev-interp", self_loops=True)
    true.alpha.data = torch.tensor(np.tile(np.transpose(values), len(images)))
    return Samples(edges, signals, true(signals, edges).detach())


def grid_edges(side: int) -> Tensor:
    pixel = torch.arange(side * side).view(side, side)
    pairs = (pixel[:-1], pixel[1:]), (pixel[:, :-1], pixel[:, 1:])
    one_way = torch.cat([torch.stack(pair).flatten(1) for pair in pairs], 1)
    return torch.cat([one_way, one_way.flip(0)], 1)


def yuv(image: Location, side: int) -> NDArray[np.float64]:
    """(pixels, 3), truncated to whole numbers as in the published task."""
    try:
        with image.open() as file:
            picture = Image.open(file).convert("RGB")
    except OSError as error:
        raise InputError(f"Cannot read the image {image}: {error}") from error
    rgb = np.asarray(picture.resize((side, side), Image.Resampling.BILINEAR), float) - 128
    return np.asarray(np.trunc((rgb.reshape(-1, 3) @ _YUV.T + _OFFSET).clip(-128, 127)) - _OFFSET)
