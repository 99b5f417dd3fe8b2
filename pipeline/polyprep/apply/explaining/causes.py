"""What a contribution is put down to: one of the user's columns, at one hop of one view."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from polyprep.inputs.encoding.rows import channel_columns
from polyprep.models.learning.inputs import Input
from polyprep.store.polynomials import Floats
from polyprep.store.reader import Store
from polyprep.store.views import View

OTHERS = "(all others)"


class Causes:
    """Numbers the causes. The channels of one column, such as a category's, count as one."""

    def __init__(self, store: Store, inputs: Mapping[str, Input]) -> None:
        numbers: dict[tuple[str, int, str], int] = {}
        found, self._keys = [], list(inputs)
        for each in inputs.values():
            names = _column_names(store, each.view)
            for hop in range(len(each.view.steps), len(each.view.steps) + each.terms):
                found += [numbers.setdefault((n, hop, each.name), len(numbers)) for n in names]
        self._sums = sparse.csr_array((np.ones(len(found)), (np.arange(len(found)), found)))
        fields = zip(*numbers, (OTHERS, None, None), strict=True)
        self._columns = dict(zip(("column", "hop", "view"), map(pa.array, fields), strict=True))

    def totals(self, parts: Mapping[str, Floats]) -> Floats:
        """From each input's (rows, terms, channels) to (rows, causes)."""
        flat = np.hstack([parts[key].reshape(len(parts[key]), -1) for key in self._keys])
        return np.asarray(flat @ self._sums)

    def columns(self, causes: NDArray[np.int64]) -> dict[str, Any]:
        """The names of these causes. The number after the last stands for all others."""
        return {name: values.take(causes) for name, values in self._columns.items()}


def _column_names(store: Store, view: View) -> list[str]:
    if view.signal_kind == "sketch":
        return ["sketch"] * view.channels  # a random channel means nothing alone
    encoding = store.encoding(view.node_type) if view.signal_kind == "features" else None
    return channel_columns(encoding, view.channel_names, view.channels)
