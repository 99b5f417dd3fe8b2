"""Reading a finished store."""

import os
from collections.abc import Iterable
from dataclasses import fields, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import DamagedStoreError, InputError
from polyprep.core.files import Location
from polyprep.inputs.transforms import Floats, column_scaling, transform_rows
from polyprep.settings.inputs import listed
from polyprep.store.arrays import StoredArray
from polyprep.store.blueprint import Blueprint
from polyprep.store.contents import NODES, Contents
from polyprep.store.manifest import Manifest
from polyprep.store.markers import COMPLETE
from polyprep.store.matrices import GraphArrays
from polyprep.store.records import FEATURES, ROW, SPECTRAL, SignalRecord
from polyprep.store.stages import StoredStages
from polyprep.store.times import as_given
from polyprep.store.views import RowChoice, SpectralView, View, read_rows


def open_store(path: str | os.PathLike[str]) -> "Store":
    """Open a finished store.

    Args:
        path: The folder or URL that `precompute` wrote, or the result of that call.

    Raises:
        InputError: If there is no store, or it is not finished.
        DamagedStoreError: If part of it is missing.

    Example:
        >>> store = polyprep.open_store("stores/cora.zarr")
        >>> store.read("chebyshev", order=3).shape
        (2708, 4, 1433)
    """
    root = Location.of(path)
    contents = Manifest.read(root).current
    if contents is None:
        raise unfinished(root)
    store = Store(root, contents)
    for stage in contents.read_stages:
        # Only the markers are listed: a damaged chunk shows when it is read, and is then named.
        markers = store.stages.markers(stage)
        complete = markers.read(COMPLETE)
        if complete is None or not markers.names().issuperset(complete.facts["units"]):
            raise DamagedStoreError(
                f"Part of the {stage} stage of {root} is damaged or missing. Run the `polyprep "
                "precompute` command that made it, which redoes only that part."
            )
    return store


def unfinished(root: Location) -> InputError:
    return InputError(
        f"{root} is not finished. Run the `polyprep precompute` command that started it again; "
        "`polyprep status` shows what is left."
    )


def match_views(names: Iterable[str], patterns: object, holder: str) -> list[str]:
    """Those of `names` that match any of `patterns`, in their own order. None matches all."""
    names, wanted = list(names), listed(patterns)
    for pattern in wanted:
        if not any(fnmatchcase(name, pattern) for name in names):
            shown = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
            raise InputError(f"No view of {holder} matches {pattern!r}. Its views are {shown}.")
    return [n for n in names if not wanted or any(fnmatchcase(n, pattern) for pattern in wanted)]


class Store:
    """Views of a graph, with a value for each row. Get one from `open_store`.

    Rows are in node order, and dated rows then in order of time. Attributes that describe vectors
    are those of the default view, which is the spectral view of the features.
    docs/reference/python.md lists what is public.

    Example:
        >>> store = polyprep.open_store("stores/cora.zarr")
        >>> x, y = store.read("monomial", order=2), store.labels
    """

    def __init__(
        self, root: Location, contents: Contents, elsewhere: dict[str, Location] | None = None
    ) -> None:
        self.root, self.contents, self.path = root, contents, root.url
        self.stages = StoredStages(root, contents, elsewhere or {})
        self.views = list(contents.views)
        self.nodes, self.rows = contents.target_nodes, contents.rows
        self.self_loops, self.duplicates = contents.self_loops, contents.duplicates
        self.weighted, self.precision = contents.is_weighted(None), contents.precision
        self.label_info, self.basis = contents.label_info, contents.basis
        self._views: dict[str, View] = {}
        default = self.view()
        self.channels, self.order, self.dtype = default.channels, default.terms - 1, default.dtype
        self.transform, self.channel_names = default.transform, default.channel_names

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        shape = f"{self.rows:,} rows, order {self.order}, {self.channels:,} channels"
        others = f", and {len(self.views) - 1} more views" if len(self.views) > 1 else ""
        return f"<polyprep.Store {self.path}: {self.basis}, {shape}{others}>"

    def view(self, name: str | None = None) -> View:
        name = self.contents.default_view if name is None else name
        if name not in self.contents.views:
            raise InputError(
                f"{self.path} has no view {name!r}. It has {', '.join(self.views)}. "
                "`polyprep precompute` adds more with --signals and --paths."
            )
        if name not in self._views:
            kind = SpectralView if self.contents.views[name].operator == SPECTRAL else View
            self._views[name] = kind(self.stages, name)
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

    def read(
        self,
        basis: str | None = None,
        order: int | None = None,
        rows: RowChoice = slice(None),
        *,
        view: str | None = None,
        **parameters: Any,
    ) -> NDArray[np.float32]:
        """Read a view, as float32 of shape (rows, terms, channels).

        Args:
            basis: For a spectral view, the polynomials g_k whose terms g_k(P)x are wanted. The
                default is the stored basis, which for optbasis gives the unit-norm v_k.
            order: The highest degree. The default is the stored one.
            rows: A slice, positions or a mask. A read costs whole chunks, so prefer spans.
            view: One of `views`. The default is the spectral one. Any other has one term.
            **parameters: The basis's own, such as `a` and `b` for jacobi.

        Example:
            >>> store.read("jacobi", order=4, rows=slice(0, 1000), a=0.5, b=2.0)
        """
        needs_terms = basis is not None or order or parameters
        chosen = self.spectral_view(view) if needs_terms else self.view(view)
        return chosen.read(basis, order, rows, **parameters)

    def array(self, stage: str, name: str) -> StoredArray:
        return self.stages.array(stage, name)

    def matrix(self, step: str | None = None) -> GraphArrays:
        """The matrix of one step along a relation, or by default the undirected graph."""
        stage = self.contents.graph_stage(step)
        if stage not in self.contents.paths:
            raise InputError(f"No view of {self.path} needed its {stage} stage, so it has none.")
        if self.stages.markers(stage).read(COMPLETE) is None:
            raise InputError(
                f"This needs the graph, and {self.path} has been cleaned. Run the precompute "
                "command that made it, with --overwrite, to bring the graph back."
            )
        return self.stages.matrix(step)

    def blueprint(self, views: Iterable[str]) -> dict[str, Any]:
        """As JSON, the `Blueprint` of these views, with all that was fitted to the data."""
        contents, chosen = self.contents, {name: self.view(name) for name in views}
        used = {view.signal for view in chosen.values()}
        signals = {
            n: s for n, s in contents.signals.items() if n in used or s.kind in (FEATURES, ROW)
        }
        for name in used:
            if (signal := signals[name]).kind == FEATURES:
                signals[name] = replace(signal, scaling=self.scaling(signal.node_type).tolist())
        shared = {key.name: getattr(contents, key.name) for key in fields(Blueprint)}
        records = {name: view.record_to_follow() for name, view in chosen.items()}
        return replace(Blueprint(**shared), signals=signals, views=records).to_json()

    def encoding(self, node_type: str | None = None) -> dict[str, Any] | None:
        """How the columns of a node type's table became its channels."""
        return self._features(node_type).encoding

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

    def transformed(self, raw_rows: NDArray[Any], node_type: str | None = None) -> Floats:
        """Rows of features, after this store's transform."""
        offset, scale = self.scaling(node_type)
        values = transform_rows(np.asarray(raw_rows, float), self._features(node_type).transform)
        return np.asarray((values - offset) * scale)

    @property
    def gamma(self) -> Floats:
        return self.spectral_view().gamma

    @property
    def sqrt_beta(self) -> Floats:
        return self.spectral_view().sqrt_beta

    @cached_property
    def node_index(self) -> NDArray[np.int64]:
        """Each row's position among all nodes of its type."""
        return self._read("index")

    @cached_property
    def node_ids(self) -> NDArray[Any]:
        """Each row's node, in the user's own ids."""
        return self.ids_of(slice(None))

    @cached_property
    def labels(self) -> NDArray[Any] | None:
        return self.labels_of(slice(None))

    @cached_property
    def splits(self) -> NDArray[np.int8] | None:
        return self.splits_of(slice(None))

    @cached_property
    def times(self) -> Floats | None:
        """Each row's time in seconds since 1970, or NaN. None if the input had no times."""
        return self._read("times") if self.contents.has_times else None

    @property
    def row_times(self) -> Floats | None:
        """Each row's time, in seconds since 1970 or the data's own steps. None if undated."""
        return self.times if self.contents.has_dated_rows else None

    def row_keys(self, rows: RowChoice = slice(None)) -> dict[str, NDArray[Any]]:
        """The columns that say which these `rows` are, in the user's own ids and times.

        That is `id`, or each of the `--row-ids`, and for dated rows also `time`.
        """
        contents = self.contents
        keys = {"id": self.ids_of(rows)} if len(contents.ends) == 1 else {}
        if not keys:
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

    def _features(self, node_type: str | None) -> SignalRecord:
        name = self.contents.signal_name(FEATURES, node_type or self.contents.target)
        if name not in self.contents.signals:
            raise InputError(f"{self.path} has no {name}.")
        return self.contents.signals[name]
