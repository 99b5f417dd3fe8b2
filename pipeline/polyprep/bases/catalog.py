"""The bases by name."""

from polyprep.bases.basis import Basis
from polyprep.bases.classical import CHEBYSHEV, JACOBI, LEGENDRE, MONOMIAL
from polyprep.bases.favard import FAVARD
from polyprep.bases.interpolating import BERNSTEIN, CHEBYSHEV_INTERP
from polyprep.bases.optbasis import OPTBASIS
from polyprep.errors import InputError

_ALL = OPTBASIS, FAVARD, MONOMIAL, CHEBYSHEV, CHEBYSHEV_INTERP, LEGENDRE, JACOBI, BERNSTEIN
BASES = {basis.name: basis for basis in _ALL}


def find_basis(name: str) -> Basis:
    if name not in BASES:
        raise InputError(f"There is no basis {name!r}. The bases are {', '.join(BASES)}.")
    return BASES[name]
