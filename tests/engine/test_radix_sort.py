"""The graph stage's sort, against numpy's stable one."""

import numpy as np
import pytest

from polyprep.views.kernels.radix import sort_keys

LAST = 2**32 - 2
RANGES = {
    "one key": ((7, 7), (0, 0)),
    "zeros": ((0, 0), (0, 0)),
    "a hub's row": ((5, 5), (0, 10**6)),
    "one column": ((0, 10**6), (0, 0)),
    "many repeats": ((0, 40), (0, 40)),
    "late rows": ((LAST - 999, LAST), (0, LAST)),
    "every bit": ((0, LAST), (0, LAST)),
}


@pytest.mark.parametrize("count", [0, 1, 2, 2047, 2048, 150_000])
@pytest.mark.parametrize("ranges", RANGES.values(), ids=RANGES)
def test_keys_are_sorted_and_equal_ones_keep_their_weights_in_order(ranges, count):
    random = np.random.default_rng(count)
    rows, columns = (random.integers(*each, count, np.uint64, endpoint=True) for each in ranges)
    keys, weights = rows << 32 | columns, np.arange(count, dtype=np.float32)
    order = np.argsort(keys, kind="stable")
    expected, alone = keys[order], keys.copy()
    sort_keys(alone)
    sort_keys(keys, weights)
    np.testing.assert_array_equal(alone, expected)
    np.testing.assert_array_equal(keys, expected)
    np.testing.assert_array_equal(weights, order)
