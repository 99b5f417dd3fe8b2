"""The bases by name."""

from polyprep.core.errors import InputError
from polyprep.nn.bases.basis import Basis
from polyprep.nn.bases.classical import CHEBYSHEV, JACOBI, LEGENDRE, MONOMIAL
from polyprep.nn.bases.favard import FAVARD
from polyprep.nn.bases.interpolating import BERNSTEIN, CHEBYSHEV_INTERP
from polyprep.nn.bases.optbasis import OPTBASIS

_ALL = OPTBASIS, FAVARD, MONOMIAL, CHEBYSHEV, CHEBYSHEV_INTERP, LEGENDRE, JACOBI, BERNSTEIN
BASES = {basis.name: basis for basis in _ALL}


def find_basis(name: str) -> Basis:
    if name not in BASES:
        raise InputError(f"There is no basis {name!r}. The bases are {', '.join(BASES)}.")
    return BASES[name]
