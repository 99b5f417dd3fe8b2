"""Reading a finished store."""

import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats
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
    return Store.open(path)


class Store(StoreFolder):
    """Views of a graph, with a value for each row. Get one from `open_store`.

    Rows are in node order, and dated rows then in order of time. Attributes that describe vectors
    are those of the default view, which is the spectral view of the features.
    docs/reference/python.md lists what is public.

    Example:
        >>> store = polyprep.open_store("stores/cora.zarr")
        >>> x, y = store.read("monomial", order=2), store.labels
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        contents, self.stages = self.contents, self
        self.self_loops, self.duplicates = contents.self_loops, contents.duplicates
        self.weighted, self.precision = contents.is_weighted(None), contents.precision
        self.basis = contents.basis
        default = self.view()
        self.channels, self.order, self.dtype = default.channels, default.terms - 1, default.dtype
        self.transform, self.channel_names = default.transform, default.channel_names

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

    def blueprint(self, views: Iterable[str]) -> Any:
        return super().blueprint(views).to_json()

    @property
    def gamma(self) -> Floats:
        return self.spectral_view().gamma

    @property
    def sqrt_beta(self) -> Floats:
        return self.spectral_view().sqrt_beta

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
