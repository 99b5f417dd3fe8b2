"""The lookup: what scoring by id needs beside a store, built on first use and then shared.

Each table's folder is named by the fingerprints of what it was made from. A store that has
changed therefore never meets a table of its earlier contents.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from polyprep.apply.prediction.predictor import Predictor
from polyprep.apply.scoring.index import IdIndex
from polyprep.apply.scoring.pages import PageFiles
from polyprep.apply.scoring.rows import RowTable, Source
from polyprep.core.errors import InputError
from polyprep.core.events import Advance
from polyprep.core.files import PARTIAL, Location, fingerprint
from polyprep.core.locks import locked
from polyprep.core.outputs import require_disk
from polyprep.models.learning.inputs import Input
from polyprep.models.learning.memory import spare_bytes
from polyprep.store.contents import NODES
from polyprep.store.lease import WORK
from polyprep.store.views import View
from polyprep.views.operators.new_nodes import WantedView

if TYPE_CHECKING:  # a service that builds nothing never imports the engine
    from polyprep.engine.remaking import Remake

FOLDER = "lookup"
_WORKING_BYTES = 160 * 2**20  # what the index's passes take, or one file of rows
_MOST_READ_BYTES = 2**30
_LAYOUT = 1  # changes with the tables' layout, so that no release reads another's
_WAY_OUT = "Give `lookup` another folder."
Table = TypeVar("Table", IdIndex, RowTable)


class Lookup:
    """Ask for tables, and then call `build` before reading any.

    A table of the target type has the store's rows, and one of another type has all its nodes.
    """

    def __init__(self, predictor: Predictor, folder: str | None) -> None:
        self.store = store = predictor.store
        self._resources, self._progress = predictor.resources, predictor.progress
        self._root = predictor.home / FOLDER if folder is None else Location.of(folder)
        self._in_store = store.root / FOLDER if folder is None else None
        # By folder: each table, the view that one needs made, and during `build` that view.
        self._tables: dict[Location, IdIndex | RowTable] = {}
        self._remakes: dict[Location, Remake] = {}
        self._remade: dict[Location, View] = {}

    def index(self, node_type: str, every_node: bool = False) -> IdIndex:
        """The rows of this type's tables, or else the positions of `every_node`, by id."""
        kept = node_type == self.store.contents.target and not every_node
        owner = self.store.contents.stage_for(NODES, node_type)
        place = partial(self._place, [owner], ("nodes" if every_node else "ids", node_type))
        return self._shared(IdIndex(place, self.store, node_type, kept))

    def times(self) -> RowTable:
        """Those of the store's dated rows."""
        target, stored = self.store.contents.target, self.store.array(NODES, "times")
        return self.table([NODES], "times", target, np.empty((), np.float64), stored.read)

    def stored(self, source: Input) -> RowTable:
        """A stored view, as models read it."""
        owners, about = [source.view.stage], (source.view.fingerprint, source.terms)
        like = np.empty(source.row_shape, source.dtype)
        return self.table(owners, about, self.store.contents.target, like, partial(_read, source))

    def view(
        self,
        wanted: WantedView,
        node_type: str,
        steps: int | None = None,
        after: Callable[[NDArray[Any]], NDArray[Any]] | None = None,
    ) -> RowTable:
        """The store's own view if it has this one, or else one that `build` makes."""
        from polyprep.engine.remaking import Remake

        view, contents = wanted.view, self.store.contents
        steps = len(view.steps) if steps is None else steps
        remake = Remake(view, node_type, steps, wanted.terms, training=wanted.training)
        name, record = remake.part
        if node_type == contents.target and after is None:
            if name == view.name:
                return self.stored(Input(view, wanted.terms))
            if contents.views.get(name) == record:
                return self.stored(Input(self.store.view(name), wanted.terms))

        def source(rows: slice) -> NDArray[Any]:
            values = _read(Input(self._remade[table.files.folder], wanted.terms), rows)
            return values if after is None else after(values)

        matrices = remake.operator.matrices(contents, record)
        owners = [view.signal, contents.graph_stage(matrices[-1])]
        dtype = Input(view, 1).dtype if name == view.name else "float32"
        like = np.empty((wanted.terms, record.channels), dtype)
        table = self.table(owners, (record.fingerprint, bool(after)), node_type, like, source)
        self._remakes.setdefault(table.files.folder, remake)
        return table

    def degrees(self, step: str | None, node_type: str) -> RowTable:
        """The total weight that each node receives along `step`, or in the undirected graph."""
        store, contents = self.store, self.store.contents
        first = contents.node_types[node_type].first if step is None else 0

        def source(rows: slice) -> NDArray[Any]:
            graph, nodes = store.matrix(step), first + self.positions(rows, node_type)
            if graph.degrees is not None:
                return np.asarray(graph.degrees.read(nodes))
            return np.asarray(graph.offsets.read(nodes + 1) - graph.offsets.read(nodes))

        like = np.empty((), np.float32)
        return self.table([contents.graph_stage(step)], "degrees", node_type, like, source)

    def table(
        self, owners: list[str], about: object, node_type: str, like: NDArray[Any], source: Source
    ) -> RowTable:
        """The rows of `source`, each shaped `like` this array.

        It is out of date once any of the stages or signals `owners` changes, and `about` tells it
        apart from their other tables.
        """
        store = self.store
        is_target = node_type == store.contents.target
        rows = store.rows if is_target else store.contents.node_types[node_type].nodes
        place = partial(self._place, owners, (about, node_type))
        return self._shared(RowTable(place, rows, like, source))

    def positions(self, rows: slice, node_type: str) -> NDArray[np.int64]:
        """Where a table's `rows` are among the nodes of their type."""
        if node_type == self.store.contents.target:
            return np.asarray(self.store.array(NODES, "index").read(rows))
        return np.arange(rows.start, rows.stop)

    def build(self) -> None:
        """Write what is missing. Other processes wait for it, and then find it done."""
        if not self._missing():
            return
        try:
            with self._lock():
                self._tidy()
                with self._remaking(missing := self._missing()):
                    self._write(missing)
        except OSError as error:
            raise InputError(
                f"Scoring by id needs a lookup, and {self._root} cannot be written "
                f"({error.strerror or error}). {_WAY_OUT}"
            ) from error

    @contextmanager
    def _remaking(self, folders: Iterable[Location]) -> Iterator[None]:
        wanted = {folder: self._remakes[folder] for folder in folders if folder in self._remakes}
        if not wanted:
            yield
            return
        from polyprep.engine.remaking import remade_views

        store, how = self.store, (self._root, self._resources, self._progress)
        kept = None if store.rows == store.nodes else store.node_index
        with remade_views(store, list(wanted.values()), kept, *how) as views:
            self._remade = dict(zip(wanted, views, strict=True))
            yield

    def _write(self, missing: dict[Location, list[int]]) -> None:
        work = [(self._tables[folder], files) for folder, files in missing.items()]
        spare = spare_bytes(self._resources, _WORKING_BYTES, "") + _WORKING_BYTES
        if self._root.is_local:
            needed = sum(table.bytes * len(files) // table.files.count for table, files in work)
            require_disk(Path(self._root.url), needed, "The lookup", _WAY_OUT)
        total = sum(table.files.count for table in self._tables.values())
        done = restored = total - sum(map(len, missing.values()))
        self._progress(Advance(FOLDER, done, total, "files", restored=restored))
        for table, files in work:
            for _ in table.build(files, min(spare, _MOST_READ_BYTES)):
                done += 1
                self._progress(Advance(FOLDER, done, total, "files", restored=restored))

    def _missing(self) -> dict[Location, list[int]]:
        found = {folder: table.files.missing() for folder, table in self._tables.items()}
        return {folder: files for folder, files in found.items() if files}

    def _shared(self, table: Table) -> Table:
        return cast(Table, self._tables.setdefault(table.files.folder, table))

    def _place(self, owners: list[str], about: object, count: int) -> PageFiles:
        """A store that can no longer be written to still serves the tables that it has."""
        states = self._states()
        own = fingerprint(_LAYOUT, self.store.contents.kept, about)
        name = "-".join([*(states.get(owner, states[NODES]) for owner in owners), own])
        if self._in_store and not (stored := PageFiles(self._in_store / name, count)).missing():
            return stored
        return PageFiles(self._root / name, count)

    def _states(self) -> dict[str, str]:
        """The fingerprint of each signal and stage. They agree where they share a name."""
        contents = self.store.contents
        signals = {name: signal.fingerprint for name, signal in contents.signals.items()}
        return signals | {stage: contents.fingerprint_of(stage) for stage in contents.paths}

    def _lock(self) -> AbstractContextManager[object]:
        if not self._root.is_local:
            return nullcontext()  # two writers write the same bytes, each file all or nothing
        Path(self._root.url).mkdir(parents=True, exist_ok=True)
        return locked((self._root / "lock").url)

    def _tidy(self) -> None:
        """Outside the store, a table that is out of date may still serve another store."""
        current = set(self._states().values())
        for name in self._root.children() if self._root == self._in_store else ():
            if name not in ("lock", WORK) and not current.issuperset(name.split("-")[:-1]):
                (self._root / name).remove()
        for folder in self._tables if self._root.is_local else ():
            for file in Path((self._root / folder.name).url).rglob(f"*{PARTIAL}"):
                file.unlink()


def _read(source: Input, rows: slice) -> NDArray[Any]:
    return source.read(np.arange(rows.start, rows.stop))
