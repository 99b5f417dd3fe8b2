"""Earlier names, until their users have moved."""

from polyprep.views.operators.blocks import BlockOperator as LabelWork

__all__ = ["LabelWork"]
