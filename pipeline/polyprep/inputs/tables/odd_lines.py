"""The lines of a text table that have the wrong number of cells."""

import csv
import re
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.inputs.tables.layout import TextLayout
from polyprep.inputs.tables.lines import FOOTER, is_comment


class OddLines:
    """Arrow's reader calls this for each, and it skips, pads or refuses the line."""

    def __init__(self, layout: TextLayout) -> None:
        self._layout = layout
        self._skipped: list[int] = []
        self._short: deque[tuple[int, list[str]]] = deque()
        self.refused: Any = None

    def __call__(self, row: Any) -> str:
        layout = self._layout
        text = row.text.strip(f'{layout.separator} \t"')
        if text and not is_comment(row.text) and not re.match(FOOTER, text):
            is_short = layout.least_width <= row.actual_columns < layout.width
            if not is_short or "\n" in text or '\\"' in text or row.text.endswith("\\"):
                self.refused = self.refused or row
                return "error"
            (cells,) = csv.reader([row.text], delimiter=layout.separator)
            self._short.append((row.number, cells + [""] * (layout.width - len(cells))))
        self._skipped.append(row.number)
        return "skip"

    def number(self, first: int, count: int) -> NDArray[np.int64]:
        """The numbers of `count` lines from `first` on, passing over the skipped ones."""
        skipped = self._skipped[:]  # The reader may be adding to it.
        lines = np.arange(first, first + count + len(skipped), dtype=np.int64)
        if skipped:
            lines = lines[~np.isin(lines, skipped)][:count]
            del self._skipped[: int(np.searchsorted(skipped, lines[-1]))]
        return lines

    def with_short_rows(
        self, rows: NDArray[np.int64], arrays: list[pa.Array], columns: Sequence[int]
    ) -> tuple[NDArray[np.int64], list[pa.Array]]:
        """A batch, with the short rows before its end in their places. An empty one takes all."""
        short = []
        while self._short and (not len(rows) or self._short[0][0] < rows[-1]):
            short.append(self._short.popleft())
        if not short:
            return rows, arrays
        rows = np.append(rows, [number for number, _ in short])
        order, added = rows.argsort(), (pa.array([c[at] for _, c in short]) for at in columns)
        pairs = zip(arrays, added, strict=True)
        return rows[order], [pa.concat_arrays(pair).take(order) for pair in pairs]
