"""What a row view is: a key for each row, and values that are read in the order of those keys."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from polyprep.core.arrays import Floats, Keys, Singles
from polyprep.store.rows import Rows
from polyprep.views.rows.ordering import in_order

Reader = Callable[[Keys, Floats], Singles]
"""Gives (rows, channels). Its keys and times ascend, within a call and from one to the next."""


class Lookup(ABC):
    """It travels to the workers."""

    @property
    def follows_rows(self) -> bool:
        """Whether a store's rows are in the order of their keys already."""
        return False

    @abstractmethod
    def keys(self, rows: Rows) -> tuple[Keys, Floats]:
        """Each row's key and time."""

    @abstractmethod
    def open(self, keys: Keys) -> Reader:
        """A reader that will be asked for these ascending keys, and no others."""

    def at(self, rows: Rows) -> Singles:
        """The values of any rows, in the order given."""
        keys, times = self.keys(rows)
        order = in_order(keys, times)
        return self.open(keys[order])(keys[order], times[order])[np.argsort(order)]
