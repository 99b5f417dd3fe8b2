"""How much of --memory is left for a model and its rows, and where rows go that do not fit."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psutil

from polyprep.core.errors import InputError
from polyprep.core.sizes import MIB, format_size, memory_budget
from polyprep.settings.resources import LocalResources
from polyprep.store.folder import StoreFolder

_LIBRARY_BYTES = 260 * MIB  # what numba, torch's optimisers and the metrics take once they run


@dataclass(frozen=True)
class Headroom:
    """Measured once, so that a command that trains many models in turn plans each one alike."""

    budget: int
    taken: int

    @classmethod
    def measure(cls, resources: LocalResources) -> "Headroom":
        taken = int(psutil.Process().memory_info().rss) + _LIBRARY_BYTES
        return cls(memory_budget(resources.memory), taken)

    def beside(self, needed: int, way_out: str) -> int:
        """What is left after `needed` more bytes. `way_out` follows "Raise --memory"."""
        least = self.taken + needed
        if least > self.budget:
            raise InputError(
                f"This needs about {format_size(least)}, and --memory is "
                f"{format_size(self.budget)}. Raise --memory{way_out}."
            )
        return self.budget - least


def spare_bytes(resources: LocalResources, needed: int, way_out: str) -> int:
    """What is left of --memory beside this process and `needed` more bytes."""
    return Headroom.measure(resources).beside(needed, way_out)


def scratch_folder(resources: LocalResources, store: StoreFolder) -> Path:
    """By default beside the store: the system's temporary folder is often small, or in RAM."""
    if resources.scratch:
        return Path(resources.scratch).expanduser()
    beside = Path(store.path).parent
    usable = store.root.is_local and os.access(beside, os.W_OK)
    return beside if usable else Path(tempfile.gettempdir())
