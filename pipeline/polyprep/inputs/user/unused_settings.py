"""A setting that would have no effect is refused: the user expects one."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from polyprep.core.errors import InputError
from polyprep.settings.base import flag_name
from polyprep.settings.inputs import PART_SETTINGS, LabelSettings, listed

if TYPE_CHECKING:
    from polyprep.inputs.user.argument import Argument


def refuse_unused(
    settings: LabelSettings,
    given: Mapping[str, "Argument"],
    applied: Mapping[str, str] | None = None,
    parts: Collection[str] = tuple(PART_SETTINGS),
) -> None:
    """`applied` has the flags that a store was made with, which a shared config repeats."""
    tables = {part for part, value in given.items() if value.form == "table"}
    for part in parts:
        for name in PART_SETTINGS[part]:
            flag, value = flag_name(name), listed(getattr(settings, name, None))
            if not value or part in tables or value == listed((applied or {}).get(flag)):
                continue
            is_member = part in given and given[part].contents.keys() >= {*value}
            if name == "weight_column" and "weights" in given and is_member:
                continue  # It names an array in the file of the edges.
            if part not in given:
                raise InputError(f"{flag} says how to read --{part}. Give that file too.")
            # A label or split column that comes as an array is still kept out of the features.
            if name != "unlabeled" and not (part in ("labels", "splits") and "features" in tables):
                raise InputError(f"{given[part].name} is not a table, so it has no {flag}.")
