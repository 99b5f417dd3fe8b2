"""The polynomial bases, and torch layers that apply them to a whole graph in memory.

The layers load on first use, so that `polyprep.nn.bases` can be imported without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["GraphConvolution", "PolynomialFilter"]

if TYPE_CHECKING:
    from polyprep.nn.convolution import GraphConvolution
    from polyprep.nn.filter import PolynomialFilter
else:
    _HOMES = {"GraphConvolution": "convolution", "PolynomialFilter": "filter"}

    def __getattr__(name: str) -> type:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
