"""The sizes of a spectral view, and of the blocks that make it."""

import math
from dataclasses import dataclass

from polyprep.settings.names import Precision, Processor


@dataclass(frozen=True, kw_only=True)
class SpectralShape:
    nodes: int  # of all types
    rows: int
    channels: int
    order: int
    dtype: str
    chunk_rows: int
    group_channels: int
    reorthogonalize: bool = False
    filters: int = 0  # when above 0, this many sums over the hops are kept in place of the hops
    precision: Precision = "single"
    device: Processor = "cpu"

    @property
    def groups(self) -> int:
        return math.ceil(self.channels / self.group_channels)

    @property
    def hops_kept(self) -> int:
        return self.filters or self.order + 1

    @property
    def recurrence_vectors(self) -> int:
        return max(2, self.order + 1) if self.reorthogonalize else 2

    @property
    def vectors_held(self) -> int:
        """The memory held at once, in blocks of `nodes` rows. A filter's sum is always float32."""
        return self.recurrence_vectors + self.filters * (2 if self.precision == "half" else 1)
