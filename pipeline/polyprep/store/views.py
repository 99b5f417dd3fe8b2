"""Reading one view: a signal, seen through an operator, at the kept nodes."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyprep.core.arrays import Floats, Singles
from polyprep.core.errors import InputError
from polyprep.nn.bases import find_basis
from polyprep.store.arrays import StoredArray
from polyprep.store.polynomials import COEFFICIENTS, ROUNDINGS, Polynomials
from polyprep.store.records import LABELS, ViewRecord

if TYPE_CHECKING:
    from polyprep.store.folder import StoreFolder

RowChoice = slice | ArrayLike
_PIECE_BYTES = 8 * 2**20


def read_rows(
    array: StoredArray, rows: RowChoice = slice(None), width: int | None = None
) -> NDArray[Any]:
    return np.asarray(array.read(rows if isinstance(rows, slice) else np.asarray(rows), width))


def view_arrays(store: "StoreFolder", view: ViewRecord) -> tuple[StoredArray, StoredArray]:
    """The `vectors` and the `factors` that a view of one term is written to."""
    folder, grid = store.markers(view.stage).folder, store.contents.grids[view.stage]
    shape, chunks = (store.rows, 1, view.channels), (grid["chunk_rows"], 1, grid["group_channels"])
    return (
        StoredArray(folder / "vectors", shape, chunks, view.dtype, ("row", "term", "channel")),
        StoredArray(folder / "factors", shape[2:], chunks[2:], "float64", ("channel",)),
    )


class View:
    """`terms` vectors for each channel. Get one from `StoreFolder.view`.

    Most views have one term. They read as a spectral view of order 0 does, in whatever basis, so a
    caller need not ask which kind it has.
    """

    basis: str | None = None

    def __init__(self, store: "StoreFolder", name: str) -> None:
        self.store, self.contents, self.name = store, store.contents, name
        self.record = record = store.contents.views[name]
        signal = store.contents.signals[record.signal]
        self.path, self.stage, self.fingerprint = store.path, record.stage, record.fingerprint
        self.signal, self.signal_kind, self.node_type = record.signal, signal.kind, signal.node_type
        self.operator, self.steps = record.operator, tuple(record.steps)
        self.uses_labels = signal.kind == LABELS
        self.rows, self.terms, self.channels = store.rows, record.terms, record.channels
        self.order = record.terms - 1
        self.dtype, self.transform = record.dtype, signal.transform
        names = record.channel_names or signal.channel_names
        self.channel_names = None if names is None else tuple(names)

    def __repr__(self) -> str:
        return f"<view {self.name}: {self.rows:,} x {self.terms} x {self.channels:,}>"

    @property
    def vectors(self) -> StoredArray:
        return self.store.array(self.stage, "vectors")

    @property
    def chunk_rows(self) -> int:
        return self.vectors.chunks[0]

    @property
    def polynomials(self) -> Polynomials | None:
        """What made its terms, if it has several."""
        return None

    def read(
        self,
        basis: str | None = None,
        order: int | None = None,
        rows: RowChoice = slice(None),
        **parameters: Any,
    ) -> Singles:
        """The values, as (rows, terms, channels)."""
        values = self.read_stored(rows).astype(np.float32, copy=False)
        values *= self._factors
        return values

    def read_stored(self, rows: RowChoice = slice(None), order: int | None = None) -> NDArray[Any]:
        """The vectors as they are stored, which `change_of_basis` turns into the true values."""
        return read_rows(self.vectors, rows)

    def change_of_basis(
        self, basis: str | None = None, order: int | None = None, **parameters: Any
    ) -> Floats:
        """M of shape (terms, terms, channels): term k is Σ_j M[k, j] · stored vector j."""
        return self._table("factors")[None, None]

    def record_to_follow(self) -> ViewRecord:
        """What a later store needs in order to make this view in the same way."""
        return self.record

    @cached_property
    def _factors(self) -> Singles:
        """Powers of two, which keep a float16 view in range."""
        return self._table("factors").astype(np.float32)

    def _table(self, name: str) -> Floats:
        return read_rows(self.store.array(self.stage, name))


class SpectralView(View):
    """K+1 basis vectors of a signal, over the undirected graph."""

    basis: str

    def __init__(self, store: "StoreFolder", name: str) -> None:
        super().__init__(store, name)
        self.basis = store.contents.basis
        self.nodes = store.contents.nodes  # of all types
        self.frozen = self.record.frozen

    def read(
        self,
        basis: str | None = None,
        order: int | None = None,
        rows: RowChoice = slice(None),
        **parameters: Any,
    ) -> Singles:
        """The terms of `basis` as (rows, order+1, channels). `basis` defaults to the stored one."""
        change = self.change_of_basis(basis, order, **parameters)
        values = self.read_stored(rows, len(change) - 1).astype(np.float32, copy=False)
        if (basis or self.basis) == self.basis:
            values *= np.einsum("kkc->kc", change).astype(np.float32)
            return values
        by_channel = np.ascontiguousarray(change.transpose(2, 1, 0))
        step = max(1, _PIECE_BYTES // (8 * values.shape[1] * self.channels))
        for start in range(0, len(values), step):
            piece = values[start : start + step]
            stacked = np.ascontiguousarray(piece.transpose(2, 0, 1), np.float64)
            piece[:] = (stacked @ by_channel).transpose(1, 2, 0)
        return values

    def change_of_basis(
        self, basis: str | None = None, order: int | None = None, **parameters: Any
    ) -> Floats:
        polynomials = self.polynomials.up_to(self._checked_order(order))
        return polynomials.coordinates(basis or self.basis, **parameters)

    def read_stored(self, rows: RowChoice = slice(None), order: int | None = None) -> NDArray[Any]:
        """The vectors as they are stored, each scaled to length √N over all nodes."""
        return read_rows(self.vectors, rows, self._checked_order(order) + 1)

    @cached_property
    def polynomials(self) -> Polynomials:
        return Polynomials(self.basis, self.nodes, *map(self._table, COEFFICIENTS))

    @property
    def recurrence(self) -> Floats:
        """What a view follows in order to repeat this one.

        That is γ and √β, and for OptBasis the scaling and any roundings.
        """
        rows = [self.polynomials.gamma, self.polynomials.sqrt_beta]
        if find_basis(self.basis).adaptive:
            rows.append(self.polynomials.norms / self.nodes**0.5)
            rows += map(self._table, ROUNDINGS if self.contents.precision == "half" else ())
        return np.stack(rows)

    def record_to_follow(self) -> ViewRecord:
        return replace(self.record, recurrence=self.recurrence.tolist())

    @cached_property
    def offset(self) -> Floats:
        return np.asarray(self._table("transform")[0])

    @cached_property
    def scale(self) -> Floats:
        return np.asarray(self._table("transform")[1])

    def _checked_order(self, order: int | None) -> int:
        if order is not None and not 0 <= order <= self.order:
            raise InputError(
                f"Order {order} was asked for, and {self.path} holds orders 0 to {self.order}. "
                "For more, run precompute with a higher --order and --overwrite."
            )
        return self.order if order is None else order
