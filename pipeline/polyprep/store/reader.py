"""The public way to read a finished store. The package's own code uses `StoreFolder`."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Positions, Singles
from polyprep.store.arrays import StoredArray
from polyprep.store.folder import StoreFolder
from polyprep.store.views import RowChoice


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
    return Store(StoreFolder.open(path))


@dataclass(frozen=True)
class ViewInfo:
    """What `Store.view` says of a view. `channel_names` is None if the channels have none."""

    name: str
    terms: int
    channels: int
    channel_names: tuple[str, ...] | None


class Store:
    """Views of a graph, with a value for each row. Get one from `open_store`.

    Rows are in node order, and dated rows then in order of time.

    Attributes:
        views: The views' names.
        path: The store's folder or URL.
        nodes, rows: How many nodes the labelled type has, and how many rows were kept.
        channels, channel_names, order, basis, dtype, transform: Those of the default view. That is
            the spectral view of the features or, if there is none, the first.
        self_loops, duplicates, weighted, precision: How the store was made.
        label_info: The labels' `task`, `columns` and `classes`, or None.
        contents: The manifest's `current`, whose keys are attributes. See docs/reference/store.md.

    Example:
        >>> store = polyprep.open_store("stores/cora.zarr")
        >>> x, y = store.read("monomial", order=2), store.labels
    """

    def __init__(self, folder: StoreFolder) -> None:
        contents, default = folder.contents, folder.view()
        self._folder, self.path, self.contents = folder, folder.path, contents
        self.views, self.nodes, self.rows = list(folder.views), folder.nodes, folder.rows
        self.channels, self.channel_names = default.channels, default.channel_names
        self.order, self.basis = default.order, contents.basis
        self.dtype, self.transform = default.dtype, default.transform
        self.self_loops, self.duplicates = contents.self_loops, contents.duplicates
        self.weighted, self.precision = contents.is_weighted(None), contents.precision
        self.label_info = contents.label_info

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        shape = f"{self.rows:,} rows, order {self.order}, {self.channels:,} channels"
        others = f", and {len(self.views) - 1} more views" if len(self.views) > 1 else ""
        return f"<polyprep.Store {self.path}: {self.basis}, {shape}{others}>"

    def read(
        self,
        basis: str | None = None,
        order: int | None = None,
        rows: RowChoice = slice(None),
        *,
        view: str | None = None,
        **parameters: Any,
    ) -> Singles:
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
        chosen = self._folder.spectral_view(view) if needs_terms else self._folder.view(view)
        return chosen.read(basis, order, rows, **parameters)

    def view(self, name: str | None = None) -> ViewInfo:
        """Describe one of `views`, or the default view. `read` gives its values."""
        view = self._folder.view(name)
        return ViewInfo(view.name, view.terms, view.channels, view.channel_names)

    def row_keys(self, rows: RowChoice = slice(None)) -> dict[str, NDArray[Any]]:
        """The columns that say which these `rows` are, in the user's own ids and times.

        That is `id`, or each of the `--row-ids`, and for dated rows also `time`.
        """
        return self._folder.row_keys(rows)

    def array(self, stage: str, name: str) -> StoredArray:
        """One of the arrays that docs/reference/store.md lists. Its `read(rows)` checks checksums.

        Example:
            >>> store.array("features", "values").read(slice(0, 5))
        """
        return self._folder.array(stage, name)

    @cached_property
    def node_ids(self) -> NDArray[Any]:
        """Each row's node, in the user's own ids."""
        return self._folder.ids_of(slice(None))

    @property
    def node_index(self) -> Positions:
        """Each row's position among all nodes of its type."""
        return self._folder.node_index

    @property
    def row_times(self) -> Floats | None:
        """Each row's time, in seconds since 1970 or the data's own steps. None if undated."""
        return self._folder.row_times

    @cached_property
    def labels(self) -> NDArray[Any] | None:
        """(rows, columns), coded as `label_info` says, and NaN where there is no label."""
        return self._folder.labels_of(slice(None))

    @cached_property
    def splits(self) -> NDArray[np.int8] | None:
        """(rows, splits): 0 is unused, 1 train, 2 valid and 3 test."""
        return self._folder.splits_of(slice(None))

    @property
    def gamma(self) -> Floats:
        """The spectral view's γ, as (order+1, channels)."""
        return self._folder.spectral_view().polynomials.gamma

    @property
    def sqrt_beta(self) -> Floats:
        """The spectral view's √β, as (order+1, channels)."""
        return self._folder.spectral_view().polynomials.sqrt_beta
