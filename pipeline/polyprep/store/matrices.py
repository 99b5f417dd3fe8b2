"""A sparse matrix in a store: the undirected graph, or one direction of one relation."""

from dataclasses import dataclass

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
