"""One part of the user's input, as a file or a Python object, before its values have been read."""

import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import Location, fingerprint
from polyprep.inputs.arrays.npy import BinaryArray
from polyprep.inputs.description import Description, describe
from polyprep.inputs.formats import member_names, objects, wildcards
from polyprep.inputs.formats.catalog import SQLITE, WORKBOOK, NamedTable, find_format
from polyprep.inputs.formats.members import Members, WholeMember, is_sparse, load, streamed
from polyprep.inputs.formats.opening import open_members
from polyprep.inputs.workspace import Workspace
from polyprep.settings.inputs import TableSettings

if TYPE_CHECKING:  # Arrays alone never load pyarrow.
    from polyprep.inputs.tables.table import Table

Form = Literal["array", "arrays", "sparse", "table"]
_HASHED_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Argument:
    name: str  # for messages
    form: Form
    data: Any  # a Location, or else an ndarray, a dict of them, a sparse matrix or a table
    description: Description = field(default_factory=Description)
    # For a file of arrays: all that it holds, the members that play this part, and the one that
    # the user named, as in graph.npz:adj.
    contents: Members = field(default_factory=dict)
    members: Members = field(default_factory=dict)
    key: str = ""

    @classmethod
    def of(cls, value: Any, keyword: str, settings: TableSettings) -> "Argument":
        """`keyword` is the part that it plays, such as "edges"."""
        description = describe(settings, keyword)
        if isinstance(value, str | os.PathLike):
            return cls.of_file(os.fspath(value), keyword, description)
        name = f"the {keyword} argument"
        if hasattr(value, "adjacency") and hasattr(value, "nodes"):
            raise InputError("Give a networkx graph as networkx.to_pandas_edgelist(graph).")
        if objects.is_table(value):
            return cls(name, "table", objects.rereadable(value, name), description)
        if (matrix := objects.as_sparse(value)) is not None:
            return cls(name, "sparse", matrix, description)
        if isinstance(value, Mapping) and not any(map(np.isscalar, value.values())):
            arrays = {str(key): objects.as_array(array, name) for key, array in value.items()}
            return cls(name, "arrays", arrays, description)
        return cls(name, "array", objects.as_array(value, name), description)

    @classmethod
    def of_file(cls, path: str, part: str, description: Description) -> "Argument":
        """`path` may be a folder or a wildcard, or name a member of a file after a colon."""
        if not path:
            raise InputError(f"--{part} is empty. Give it a file.")
        file, key = _find(path, part)
        name = path.removesuffix(f":{key}") if file.is_local else str(file)
        features = description.feature_settings if part == "features" else None
        contents = None if wildcards.is_pattern(file) else open_members(file, name, features)
        if key and contents is None and find_format(file, name) in (WORKBOOK, SQLITE):
            return cls(f"{name}:{key}", "table", NamedTable(file.url, key), description, key=key)
        if key and key not in (contents or {}):
            names = ", ".join(contents or ())
            held = f"It has: {names}." if names else "Its contents have no names."
            raise InputError(f"{name} has no array {key!r}. {held}")
        if contents is None:
            return cls(name, "table", file, description)
        keys = [key] if key else member_names.choose(part, contents, name)
        given = _choosing(cls(name, "arrays", file, description, contents, key=key), part, keys)
        return _with_edge_columns(given) if part == "edges" else given

    @property
    def is_file(self) -> bool:
        return isinstance(self.data, Location)

    @property
    def member(self) -> Any:
        """The one array or matrix: a `Member` of a file, or else the object itself."""
        return next(iter(self.members.values())) if self.is_file else self.data

    def described(self, **changes: Any) -> "Argument":
        """With other values for some fields of its description."""
        return replace(self, description=replace(self.description, **changes))

    def with_columns(self, **changes: Any) -> "Argument":
        """With other values for settings such as `categorical`."""
        settings = replace(self.description.feature_settings, **changes)
        return self.described(feature_settings=settings)

    def is_same(self, other: "Argument | None") -> bool:
        if other is None:
            return False
        if self.is_file and other.is_file:
            return (self.data, self.key) == (other.data, other.key)
        return self.data is other.data

    def identity(self) -> str:
        if not self.is_file:
            return _digest(self.data, self.name)
        if wildcards.is_pattern(self.data):
            folder, paths = wildcards.matches(self.data)
            return fingerprint([(path, (folder / path).identity()) for path in paths])
        state: str = self.data.identity()
        if self.data.is_local and (log := Location(f"{self.data.url}-wal")).size():
            state = fingerprint(state, log.identity())  # SQLite keeps its latest rows there.
        return fingerprint(state, self.key) if self.key else state

    def array(self, workspace: Workspace) -> BinaryArray:
        """The array where workers can stream it."""
        return streamed(self.member, self.name, workspace)

    def arrays(self, workspace: Workspace) -> dict[str, BinaryArray]:
        named = self.members if self.is_file else self.data
        return {key: streamed(a, f"{self.name} ({key})", workspace) for key, a in named.items()}

    def values(self, workspace: Workspace) -> NDArray[Any]:
        """The array in memory."""
        return np.asarray(load(self.member, workspace) if self.is_file else self.data)

    def table(self, is_node: Callable[[str], bool] = lambda _: False) -> "Table":
        """Opened afresh. `is_node` helps to tell a header from a first row of ids."""
        from polyprep.inputs.tables.opening import open_table

        return open_table(self.data, self.name, self.description.text_format, is_node)

    def holds_text(self) -> bool:
        dtype = getattr(self.member, "dtype", None)
        return dtype is not None and dtype.kind in "USO"

    def require(self, forms: tuple[Form, ...], rule: str) -> None:
        if self.form not in forms:
            what = {"array": "one array", "sparse": "a sparse matrix", "table": "a table"}
            named = self.members if self.is_file else self.data
            held = what.get(self.form) or f"several arrays ({', '.join(named)})"
            raise InputError(f"{self.name} holds {held}. {rule}")


def other_parts(edges: Argument) -> tuple[dict[str, Argument], list[str]]:
    """The other parts that the file of `edges` holds, and the names of its unused members.

    The parts are features, labels, splits and weights. A file whose member the user named has none.
    """
    if edges.key or len(edges.contents) < 2:
        return {}, []
    name = edges.name.removesuffix(f":{next(iter(edges.members))}")
    file = replace(edges, name=name, data=Location(edges.data.url))
    others = {
        part: _choosing(file, part, member_names.choose(part, edges.contents, name))
        for part in member_names.held_parts(edges.contents, edges.data.name)
    }
    if (weights := edges.description.weight_column) in edges.contents:
        others["weights"] = _choosing(file, "weights", [weights])
    used = {key for argument in (edges, *others.values()) for key in argument.members}
    if edges.form == "table":
        others.pop("weights", None)
        used |= {*member_names.per_edge(edges.contents, edges.member)}
    return others, [key for key in edges.contents if key not in used]


def _with_edge_columns(edges: Argument) -> Argument:
    """Arrays of times or types beside an array of edges make one table with it."""
    description = edges.description
    if edges.form != "array" or not (beside := member_names.per_edge(edges.contents, edges.member)):
        return edges
    is_named = description.time_column in beside or description.edge_type_column in beside
    if not is_named and description.edge_columns is None:
        return edges
    (key,), weights = edges.members, member_names.keys_for("weights", edges.contents)
    edges = edges.described(weight_column=description.weight_column or next(iter(weights), None))
    return replace(edges, form="table", data=NamedTable(edges.data.url, key))


def _find(path: str, part: str) -> tuple[Location, str]:
    """The file, folder or wildcard, and the member that follows a colon."""
    file = Location.of(path)
    if file.exists():
        return file, ""
    if wildcards.is_pattern(file):
        folder, paths = wildcards.matches(file)
        if paths:
            is_lone = len(paths) == 1 and "=" not in paths[0]  # split=train/ adds a column
            return folder / paths[0] if is_lone else file, ""
        raise InputError(f"--{part} {file if not file.is_local else path} matches no file.")
    start, _, key = path.rpartition(":")
    if start and "/" not in key and Location.of(start).exists():
        return Location.of(start), key
    if part == "nodes" and file.is_local:
        raise InputError(
            f"--nodes takes all, labeled or a file of ids, and the file {path} does not exist. "
            "To name nodes, put their ids in a file, one on each line, or in Python give a list."
        )
    raise InputError(f"--{part} {path if file.is_local else file} does not exist.")


def _choosing(argument: Argument, part: str, keys: list[str]) -> Argument:
    members = {key: member_names.suited_to(part, argument.contents[key]) for key in keys}
    if len(keys) != 1:
        return replace(argument, form="arrays", members=members)
    (member,), name = members.values(), argument.name
    if len(argument.contents) > 1:
        name = f"{name}:{keys[0]}"
    elif isinstance(member, WholeMember):
        name = member.name
    form: Form = "sparse" if is_sparse(member) else "array"
    return replace(argument, name=name, form=form, members=members)


def _digest(value: Any, name: str) -> str:
    """Changes when the contents of an array, a dict of them, a sparse matrix or a table do."""
    if isinstance(value, np.ndarray):
        contents = hashlib.sha256()
        flags: Any = ["external_loop", "buffered", "zerosize_ok"]
        for piece in np.nditer(value, flags, order="C", buffersize=_HASHED_VALUES):
            contents.update(np.asarray(piece).tobytes())
        return fingerprint(contents.hexdigest(), value.shape, value.dtype.str)
    if isinstance(value, Mapping):
        return fingerprint({key: _digest(part, name) for key, part in value.items()})
    if objects.is_table(value):
        from polyprep.inputs.tables.opening import object_table

        return object_table(value, name).digest()
    entries = value.tocoo(copy=False)
    parts = (*entries.coords, entries.data)
    return fingerprint(entries.shape, [_digest(part, name) for part in parts])
