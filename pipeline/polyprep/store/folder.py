"""A store as the package's own code sees it: its stages, its views and its rows."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Positions
from polyprep.core.errors import DamagedStoreError, InputError
from polyprep.core.files import Location
from polyprep.core.times import as_given
from polyprep.inputs.transforms import column_scaling, transform_rows
from polyprep.settings.inputs import listed
from polyprep.store.arrays import StoredArray
from polyprep.store.blueprint import Blueprint
from polyprep.store.contents import GRAPH, NODES, Contents, stage_kind
from polyprep.store.manifest import Manifest
from polyprep.store.markers import COMPLETE, Markers
from polyprep.store.matrices import GraphArrays
from polyprep.store.records import FEATURES, ROW, SPECTRAL, SignalRecord
from polyprep.store.views import RowChoice, SpectralView, View, read_rows


@dataclass(eq=False)
class StoreFolder:
    """The stages that `contents` names, in the store at `root`. They need not be finished yet."""

    root: Location
    contents: Contents
    elsewhere: dict[str, Location] = field(default_factory=dict)  # stages outside the store
    # For views that are made at other nodes than the store's own: those nodes' positions.
    other_nodes: StoredArray | Literal["all"] | None = None

    def __post_init__(self) -> None:
        contents = self.contents
        self.path, self.views = self.root.url, list(contents.views)
        self.nodes, self.rows = contents.target_nodes, contents.rows
        self.label_info = contents.label_info
        self._arrays: dict[tuple[str, str], StoredArray] = {}
        self._views: dict[str, View] = {}

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        """A finished store. Only its markers are checked: a damaged chunk shows when it is read."""
        root = Location.of(path)
        store = cls(root, Manifest.read(root).require_current(root))
        for stage in store.contents.read_stages:
            markers = store.markers(stage)
            complete = markers.read(COMPLETE)
            if complete is None or not markers.names().issuperset(complete.facts["units"]):
                raise DamagedStoreError(
                    f"Part of the {stage} stage of {root} is damaged or missing. Run the `polyprep "
                    "precompute` command that made it, which redoes only that part."
                )
        return store

    def __fspath__(self) -> str:
        return self.path

    # Stages

    def markers(self, stage: str) -> Markers:
        return Markers(self.elsewhere.get(stage) or self.root / self.contents.paths[stage])

    def is_finished(self, stage: str) -> bool:
        return self.markers(stage).finished() is not None

    def array(self, stage: str, name: str) -> StoredArray:
        if (stage, name) not in self._arrays:
            self._arrays[stage, name] = self.markers(stage).open(name)
        return self._arrays[stage, name]

    def input_folder(self, stage: str) -> Location:
        """The folder of one of the stages that `clean` drops. Refuses if it has been dropped."""
        if stage not in self.contents.paths:
            raise InputError(f"No view of {self.path} needed its {stage} stage, so it has none.")
        if not (folder := self.markers(stage).folder).exists():
            raise _cleaned(self.root, stage_kind(stage))
        return folder

    def require_graph(self) -> None:
        if Manifest.read(self.root).cleaned:
            raise _cleaned(self.root, GRAPH)

    def matrix(self, step: str | None = None) -> GraphArrays:
        """The matrix of one step along a relation, or by default the undirected graph."""
        contents, senders = self.contents, None
        if step is not None:
            senders = contents.node_types[contents.steps[step].sender].nodes
        folder = self.input_folder(contents.graph_stage(step))
        return GraphArrays.open(folder, contents.is_weighted(step), senders)

    # Views

    def view(self, name: str | None = None) -> View:
        name = self.contents.default_view if name is None else name
        if name not in self.views:
            raise InputError(
                f"{self.path} has no view {name!r}. It has {', '.join(self.views)}. "
                "`polyprep precompute` adds more with --signals and --paths."
            )
        if name not in self._views:
            kind = SpectralView if self.contents.views[name].operator == SPECTRAL else View
            self._views[name] = kind(self, name)
        return self._views[name]

    def spectral_view(self, name: str | None = None) -> SpectralView:
        if not isinstance(view := self.view(name), SpectralView):
            raise InputError(
                f"The view {view.name} of {self.path} has one term, and no basis or order. Only "
                "the spectral view of the features has those."
            )
        return view

    def match_views(self, patterns: object = None) -> list[str]:
        return match_views(self.views, patterns, self.path)

    def blueprint(self, views: Iterable[str]) -> Blueprint:
        """How these views were made, with all that was fitted to the data."""
        contents, records = self.contents, {n: self.view(n).record_to_follow() for n in views}
        used, signals = {view.signal for view in records.values()}, {}
        for name, signal in contents.signals.items():
            if name in used and signal.kind == FEATURES:
                signals[name] = replace(signal, scaling=self.scaling(signal.node_type).tolist())
            elif name in used or signal.kind in (FEATURES, ROW):
                signals[name] = signal
        shared = {key.name: getattr(contents, key.name) for key in fields(Blueprint)}
        return replace(Blueprint(**shared), signals=signals, views=records)

    # Features

    def scaling(self, node_type: str | None = None) -> Floats:
        """The offset and the scale that a node type's features were given, as (2, channels)."""
        signal = self._features(node_type)
        if signal.scaling is not None:
            return np.array(signal.scaling)
        if signal.statistics is not None:
            return column_scaling(signal.transform, np.array(signal.statistics))
        if signal.generated is not None:
            return np.repeat([[0.0], [1.0]], signal.channels, axis=1)
        view = self.spectral_view()  # format 1 recorded it only there
        return np.stack([view.offset, view.scale])

    def transformed(self, raw_rows: NDArray[Any]) -> Floats:
        """Rows of the labelled type's features, after this store's transform."""
        offset, scale = self.scaling()
        values = transform_rows(np.asarray(raw_rows, float), self._features(None).transform)
        return np.asarray((values - offset) * scale)

    def _features(self, node_type: str | None) -> SignalRecord:
        name = self.contents.signal_name(FEATURES, node_type or self.contents.target)
        if name not in self.contents.signals:
            raise InputError(f"{self.path} has no {name}.")
        return self.contents.signals[name]

    # Rows

    def index(self) -> StoredArray | None:
        """The kept nodes' positions, or None if every node of the labelled type is kept."""
        if self.other_nodes is not None:
            return None if self.other_nodes == "all" else self.other_nodes
        keeps_all = self.contents.row_table is None and self.rows == self.nodes
        return None if keeps_all else self.array(NODES, "index")

    @cached_property
    def node_index(self) -> Positions:
        """Each row's position among all nodes of its type."""
        return self._read("index")

    @cached_property
    def times(self) -> Floats | None:
        """Each dated row's time, or else when its node appeared. None if the input had no times."""
        return self._read("times") if self.contents.has_times else None

    @property
    def row_times(self) -> Floats | None:
        """None unless the rows are dated."""
        return self.times if self.contents.has_dated_rows else None

    def row_keys(self, rows: RowChoice = slice(None)) -> dict[str, NDArray[Any]]:
        """The columns that name these rows: `id`, or each of the `--row-ids`, and any `time`."""
        contents = self.contents
        if len(contents.ends) == 1:
            keys = {"id": self.ids_of(rows)}
        else:
            ends = zip(contents.ends.items(), self._read("ends", rows).T, strict=True)
            keys = {name: self.ids_at(nodes, node_type) for (name, node_type), nodes in ends}
        if contents.has_dated_rows:
            keys["time"] = as_given(self._read("times", rows), contents.time_unit)
        return keys

    def ids_of(self, rows: RowChoice) -> NDArray[Any]:
        return self.ids_at(self._read("index", rows))

    def ids_at(self, positions: RowChoice, node_type: str | None = None) -> NDArray[Any]:
        """The ids of any nodes, kept or not."""
        node_type = node_type or self.contents.target
        if self.contents.node_types[node_type].has_ids:
            ids = self.array(self.contents.stage_for(NODES, node_type), "ids")
            return read_rows(ids, positions)
        if isinstance(positions, slice):
            return np.arange(*positions.indices(self.contents.node_types[node_type].nodes))
        return np.asarray(positions, np.int64)

    def labels_of(self, rows: RowChoice) -> NDArray[Any] | None:
        return None if self.label_info is None else self._read("labels", rows)

    def splits_of(self, rows: RowChoice) -> NDArray[np.int8] | None:
        return self._read("splits", rows) if self.contents.splits else None

    def _read(self, name: str, rows: RowChoice = slice(None)) -> NDArray[Any]:
        return read_rows(self.array(NODES, name), rows)


def _cleaned(root: Location, needed: str) -> InputError:
    return InputError(
        f"This needs the {needed}, and {root} has been cleaned. Run the precompute command that "
        f"made it, with --overwrite, to bring the {needed} back."
    )


def match_views(names: Iterable[str], patterns: object, holder: str) -> list[str]:
    """Those of `names` that match any of `patterns`, in their own order. None matches all."""
    names, wanted = list(names), listed(patterns)
    for pattern in wanted:
        if not any(fnmatchcase(name, pattern) for name in names):
            shown = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
            raise InputError(f"No view of {holder} matches {pattern!r}. Its views are {shown}.")
    return [n for n in names if not wanted or any(fnmatchcase(n, pattern) for pattern in wanted)]
