"""What a file of arrays holds. Each member streams from the file, or a library loads it whole."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.limits import check_limits
from polyprep.inputs.arrays.npy import BinaryArray
from polyprep.inputs.arrays.staging import stage
from polyprep.inputs.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class WholeMember:
    """An ndarray or a scipy matrix that `loader` loads whole when it is needed."""

    name: str
    shape: tuple[int, ...]
    nbytes: int  # in memory
    loader: Callable[[], Any]
    is_sparse: bool = False
    # For a sparse matrix in an npz file: csr, coo and so on, and the arrays of that layout. A
    # reader that can stream them need not load the matrix.
    layout: str = ""
    arrays: dict[str, BinaryArray] = field(default_factory=dict)


Member = BinaryArray | WholeMember
Members = dict[str, Member]  # by name; a file's only member may have none


def is_sparse(member: Member) -> bool:
    return isinstance(member, WholeMember) and member.is_sparse


def load(member: Member, workspace: Workspace) -> Any:
    """The member in memory, as an ndarray or a scipy matrix."""
    if is_sparse(member):
        check_limits(member.name, nodes=max(member.shape, default=0))
    workspace.require_memory(3 * member.nbytes, f"The values of {member.name}, loaded whole,")
    return member.read() if isinstance(member, BinaryArray) else member.loader()


def streamed(member: Member | NDArray[Any], name: str, workspace: Workspace) -> BinaryArray:
    """The array where workers can stream it: in its own file, or else in a copy."""
    if isinstance(member, np.ndarray):
        return stage(member, name, workspace)
    if isinstance(member, BinaryArray):
        return member
    if is_sparse(member):
        raise InputError(f"{name} is a sparse matrix. Save it as a dense array.")
    return stage(load(member, workspace), name, workspace)
