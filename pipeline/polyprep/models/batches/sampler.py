"""The order in which rows are visited. It does no I/O, and is the same wherever the rows are.

Training rows are dealt once into small random blocks, and each epoch deals the blocks into batches
afresh. A batch is then a few contiguous reads from a copy on disk.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from polyprep.core.arrays import Positions
from polyprep.inputs.streams import Split

Spans = list[slice]  # one batch, as ranges of `Sampler.order`
_BLOCKS_PER_BATCH = 8


@dataclass(frozen=True)
class Sampler:
    order: Positions  # the training blocks, then the validation rows, then the test rows
    blocks: list[slice]
    steps: int
    valid: list[Spans]
    test: list[Spans]
    seed: int

    @classmethod
    def of(cls, split: Split, batch_size: int, seed: int) -> "Sampler":
        shuffled = np.random.default_rng(seed).permutation(split.train)
        # No block is empty, since a batch of empty blocks would have no loss.
        per_batch = max(1, min(_BLOCKS_PER_BATCH, min(batch_size, len(shuffled)) // 2))
        steps = math.ceil(len(shuffled) / (batch_size // per_batch * per_batch))
        count = steps * per_batch
        cuts = (len(shuffled) * block // max(count, 1) for block in range(count + 1))
        blocks = [slice(*ends) for ends in pairwise(cuts)]
        order = np.concatenate([*(np.sort(shuffled[b]) for b in blocks), split.valid, split.test])
        ends = np.cumsum([len(part) for part in split]).tolist()
        valid, test = (_in_order(start, stop, batch_size) for start, stop in pairwise(ends))
        return cls(order, blocks, steps, valid, test, seed)

    def epoch(self, number: int) -> list[Spans]:
        """Batches of like size that hold each training row once."""
        dealt = np.random.default_rng([self.seed, number]).permutation(len(self.blocks))
        return [[self.blocks[b] for b in dealt[step :: self.steps]] for step in range(self.steps)]

    def rows(self, batch: Spans) -> Positions:
        return np.concatenate([self.order[span] for span in batch])


def _in_order(start: int, stop: int, batch_size: int) -> list[Spans]:
    return [
        [slice(first, min(first + batch_size, stop))] for first in range(start, stop, batch_size)
    ]
