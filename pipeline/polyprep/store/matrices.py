"""A sparse matrix in a store: the undirected graph, or one direction of one relation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Positions
from polyprep.core.files import Location
from polyprep.store.arrays import StoredArray
from polyprep.store.markers import Markers


@dataclass(frozen=True)
class GraphArrays:
    """CSR arrays. A row is a node that receives, and its entries are the nodes that send."""

    offsets: StoredArray
    neighbors: StoredArray
    weights: StoredArray | None
    degrees: StoredArray | None
    columns: int  # how many nodes can send

    @classmethod
    def open(cls, folder: Location, weighted: bool, columns: int | None = None) -> "GraphArrays":
        """`columns` defaults to that of a square matrix."""
        stage = Markers(folder)
        extra = [stage.open(name) if weighted else None for name in ("weights", "degrees")]
        offsets = stage.open("offsets")
        senders = offsets.shape[0] - 1 if columns is None else columns
        return cls(offsets, stage.open("neighbors"), extra[0], extra[1], senders)

    @property
    def per_entry(self) -> list[StoredArray]:
        return [array for array in (self.neighbors, self.weights) if array is not None]

    @property
    def per_node(self) -> list[StoredArray]:
        return [array for array in (self.offsets, self.degrees) if array is not None]

    def counts_of(self, rows: Positions) -> Positions:
        """How many entries each of a few rows has."""
        return np.asarray(self.offsets.read(rows + 1) - self.offsets.read(rows))

    def degrees_of(self, rows: Positions) -> NDArray[Any]:
        """The total weight of each of a few rows."""
        return self.counts_of(rows) if self.degrees is None else np.asarray(self.degrees.read(rows))

    def entries_of(self, rows: Positions) -> tuple[Positions, Positions, Floats]:
        """Each entry of a few rows: its row's place in `rows`, its column and its weight."""
        counts = self.counts_of(rows)
        owners = np.repeat(np.arange(len(rows)), counts)
        firsts = self.offsets.read(rows) - (np.cumsum(counts) - counts)
        entries = firsts[owners] + np.arange(len(owners))
        weights = np.ones(len(entries)) if self.weights is None else self.weights.read(entries)
        return owners, self.neighbors.read(entries).astype(np.int64), weights.astype(np.float64)
