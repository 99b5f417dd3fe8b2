"""Earlier names, until their users have moved."""

from polyprep.views.labels.operator import LabelOperator as LabelWork
from polyprep.views.labels.operator import LabelStage

__all__ = ["LabelStage", "LabelWork"]
