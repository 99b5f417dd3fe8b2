"""Earlier names, until their users have moved."""

from polyprep.views.paths.steps import MAX, MEAN

__all__ = ["MAX", "MEAN"]
