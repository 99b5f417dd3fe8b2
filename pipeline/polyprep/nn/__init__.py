"""Differentiable layers that work on a whole graph in memory, for use in any torch model."""

from polyprep.nn.convolution import GraphConvolution
from polyprep.nn.filter import PolynomialFilter

__all__ = ["GraphConvolution", "PolynomialFilter"]
