"""What a file of arrays holds. Each member streams from the file, or a library loads it whole."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.limits import check_limits
from polyprep.inputs.arrays.npy import BinaryArray
from polyprep.inputs.arrays.staging import stage
from polyprep.inputs.memory_budget import require_memory
from polyprep.inputs.streams import Workspace


@dataclass(frozen=True, kw_only=True)
class WholeMember:
    """An ndarray or a scipy matrix that cannot be streamed. It is loaded when it is needed."""

    name: str
    shape: tuple[int, ...]
    is_sparse: bool
    nbytes: int  # in memory
    loader: Callable[[], Any]

    def load(self, workspace: Workspace) -> Any:
        check_limits(self.name, nodes=max(self.shape, default=0) if self.is_sparse else 0)
        what = f"The values of {self.name}, a format that is loaded whole,"
        require_memory(3 * self.nbytes, what, workspace)
        return self.loader()


@dataclass(frozen=True, kw_only=True)
class SparseMember:
    """A scipy matrix whose arrays lie in an npz file."""

    shape: tuple[int, ...]
    kind: str  # csr, csc, coo and so on
    arrays: dict[str, BinaryArray]
    whole: WholeMember  # for a reader that cannot stream this kind


Member = BinaryArray | SparseMember | WholeMember
Members = dict[str, Member]  # by name; a file's only member may have none


def is_sparse(member: Member) -> bool:
    return member.is_sparse if isinstance(member, WholeMember) else isinstance(member, SparseMember)


def load(member: Member, workspace: Workspace) -> Any:
    """The member in memory, as an ndarray or a scipy matrix."""
    if isinstance(member, BinaryArray):
        require_memory(3 * member.nbytes, f"The values of {member.name}", workspace)
        return member.read()
    return (member.whole if isinstance(member, SparseMember) else member).load(workspace)


def streamed(member: Member | NDArray[Any], name: str, workspace: Workspace) -> BinaryArray:
    """The array where workers can stream it: in its own file, or else in a copy."""
    if isinstance(member, np.ndarray):
        return stage(member, name, workspace)
    if isinstance(member, BinaryArray):
        return member
    if is_sparse(member):
        raise InputError(f"{name} is a sparse matrix. Save it as a dense array.")
    return stage(load(member, workspace), name, workspace)
