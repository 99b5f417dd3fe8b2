"""The polynomial bases. Each is one rule, which is handed "multiply by the shift".

So the same rule runs on a graph and on a store's small tridiagonal matrix, and on numpy arrays
and torch tensors. Nothing here imports torch.
"""

from polyprep.nn.bases.catalog import BASES, find_basis
from polyprep.nn.bases.change import chebyshev_coefficients, coordinates
from polyprep.nn.bases.favard import SQRT_BETA_FLOOR
from polyprep.nn.bases.interpolating import chebyshev_nodes
from polyprep.nn.bases.optbasis import BREAKDOWN

__all__ = [
    "BASES",
    "BREAKDOWN",
    "SQRT_BETA_FLOOR",
    "chebyshev_coefficients",
    "chebyshev_nodes",
    "coordinates",
    "find_basis",
]
