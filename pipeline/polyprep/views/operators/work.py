"""Earlier names, until their users have moved."""

from polyprep.views.operators.blocks import BlockOperator as Work
from polyprep.views.operators.operator import Site, ViewSpec

__all__ = ["Site", "ViewSpec", "Work"]
