"""The generator's loops. Every value is a hash of the seed and its own position.

Nodes have a popularity rank, and a node's class is its rank modulo the class count. Ids are the
ranks scattered by a multiplication modulo N, so that popular nodes are not neighbours in memory.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.compiled import kernel

U64 = np.uint64
SAME_CLASS = 0.6  # the share of edges that are made to stay within a class


@kernel
def mix(key: Any, position: Any) -> Any:
    """The SplitMix64 output for a position in the stream `key`."""
    z = U64(key) + U64(position) * U64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> U64(30))) * U64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> U64(27))) * U64(0x94D049BB133111EB)
    return z ^ (z >> U64(31))


@kernel
def uniform(key: Any, position: Any) -> Any:
    return np.int64(mix(key, position) >> U64(11)) * 2.0**-53


@kernel
def scatter(value: Any, multiplier: int, nodes: int) -> Any:
    return np.int64(U64(value) * U64(multiplier) % U64(nodes))


@kernel
def fill_edges(
    out: NDArray[np.int64], start: int, key: int, nodes: int, classes: int, to_id: int
) -> None:
    """Ranks are N·u^1.25 for sources and N·u² for targets, which gives power-law degrees."""
    for i in range(out.shape[1]):
        position = 3 * (start + i)
        a, b = uniform(key, position), uniform(key, position + 1)
        source, target = int(nodes * a * np.sqrt(np.sqrt(a))), int(nodes * b * b)
        kin = target - np.uint32(target) % np.uint32(classes) + np.uint32(source) % classes
        if uniform(key, position + 2) < SAME_CLASS and kin < nodes:
            target = int(kin)
        out[0, i], out[1, i] = scatter(source, to_id, nodes), scatter(target, to_id, nodes)


@kernel
def fill_features(
    out: NDArray[np.float32],
    start: int,
    first: int,
    key: int,
    means: NDArray[np.float32],
    nodes: int,
    to_rank: int,
) -> None:
    """The class's mean plus unit noise: a sum of four uniform numbers, which is nearly normal."""
    low, spread = U64(0xFFFF), np.float32(np.sqrt(3) / 65536)
    for i in range(len(out)):
        row, mean = out[i], means[scatter(start + i, to_rank, nodes) % len(means)]
        position = ((start + i) << 16) + first
        for c in range(len(row)):
            z = mix(key, position + c)
            total = (z & low) + (z >> U64(16) & low) + (z >> U64(32) & low) + (z >> U64(48))
            row[c] = np.float32(np.int32(total) - np.int32(2 * 65535)) * spread + mean[c]


@kernel
def fill_draws(out: NDArray[np.float64], start: int, key: int) -> None:
    for i in range(len(out)):
        out[i] = uniform(key, start + i)
