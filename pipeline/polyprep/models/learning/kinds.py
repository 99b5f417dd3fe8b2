"""OLD NAMES: to be deleted once their users have moved."""

from typing import Any

from polyprep.models import kinds
from polyprep.models.kinds import Model

__all__ = ["Model", "ModelSource"]


def ModelSource(*given: Any) -> kinds.ModelSource:
    return kinds.ModelSource(*given[:3], *given[4:])
