"""The loop that reads the classes back out of a sum of their codes."""

import numpy as np

from polyprep.core.arrays import Singles
from polyprep.core.compiled import kernel


@kernel
def pursue(sums: Singles, directions: Singles, picks: int) -> Singles:
    """Matching pursuit: each row as a sum of up to `picks` columns of `directions`.

    Those have length 1 or 0. The result has the amount of each, and none is negative.
    """
    length, classes = directions.shape
    amounts, along = np.zeros((len(sums), classes), np.float32), np.empty(classes, np.float32)
    for row in range(len(sums)):
        left = sums[row].copy()
        for _ in range(picks):
            along[:] = 0
            for part in range(length):
                amount, line = left[part], directions[part]
                for column in range(classes):
                    along[column] += amount * line[column]
            best = np.argmax(along)
            if along[best] <= 0:
                break
            amounts[row, best] += along[best]
            for part in range(length):
                left[part] -= along[best] * directions[part, best]
    return amounts
