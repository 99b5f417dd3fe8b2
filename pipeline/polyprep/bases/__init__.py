"""The polynomial bases. Each is one rule, which is handed "multiply by the shift".

So the same rule runs on a graph and on a store's small tridiagonal matrix, and on numpy arrays
and torch tensors. Nothing here imports torch.
"""

from polyprep.bases.basis import Basis
from polyprep.bases.catalog import BASES, find_basis
from polyprep.bases.change import chebyshev_coefficients, coordinates, tridiagonal_shift
from polyprep.bases.favard import SQRT_BETA_FLOOR
from polyprep.bases.interpolating import chebyshev_nodes
from polyprep.bases.optbasis import BREAKDOWN

__all__ = [
    "BASES",
    "BREAKDOWN",
    "SQRT_BETA_FLOOR",
    "Basis",
    "chebyshev_coefficients",
    "chebyshev_nodes",
    "coordinates",
    "find_basis",
    "tridiagonal_shift",
]
