"""Recipes: the settings of a model, with its defaults filled in."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar

FEW_LABELS = 1000  # training rows, below which a model soon learns them by heart
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Each field of a subclass is a setting. One that does not apply to the model is None."""

    @classmethod
    def names(cls) -> tuple[str, ...]:
        return tuple(field.name for field in fields(cls))

    @classmethod
    def of(cls, *layers: Mapping[str, Any]) -> Self:
        """From its fields among `layers`, of which later ones win. None means not given."""
        given = {name: v for layer in layers for name, v in layer.items() if v is not None}
        return cls(**{name: given[name] for name in cls.names() if name in given})

    def as_dict(self) -> dict[str, Any]:
        """The settings that apply."""
        return {name: value for name, value in vars(self).items() if value is not None}


def look_up(table: Mapping[int, T], amount: float) -> T:
    """From a table of defaults, whose keys are the least amounts that they are for."""
    return table[max(least for least in table if least <= amount)]
