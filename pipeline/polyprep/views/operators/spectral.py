"""Earlier names, until their users have moved."""

from polyprep.views.spectral.operator import SpectralOperator as SpectralWork

__all__ = ["SpectralWork"]
