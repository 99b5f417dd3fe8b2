"""These are now members of `Workspace`."""

from polyprep.inputs.workspace import Workspace, releasing_memory

__all__ = ["releasing_memory"]


def spare_bytes(workspace: Workspace) -> int:
    return workspace.spare_bytes


def index_bytes(workspace: Workspace) -> int:
    return workspace.index_bytes


def require_memory(size: int, what: str, workspace: Workspace) -> None:
    workspace.require_memory(size, what)
