"""From the user's ids to the store's rows: a hash table on disk, with one page for each bucket.

It is built in two passes, so that memory does not grow with the store. The first deals each span
of rows out by the file that their buckets belong to, and the second writes those files.
Unlike a database's, each page has a checksum, so damage never gives one node another's score.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.apply.scoring.pages import PageFiles
from polyprep.core.errors import InputError
from polyprep.inputs.ids.keys import as_integers
from polyprep.store.folder import StoreFolder
from polyprep.views.operators.new_nodes import UNSEEN

FILE_IDS = 2**20
BUCKET_IDS = 256
_READ_IDS = 2**17
_NAMED = 5
# An entry is three numbers: the two halves of an id's key, and its row plus one. Padding is zero.
Entries = NDArray[np.uint64]
Id = str | int | float


class _Column(Protocol):
    def to_pylist(self) -> list[Any]: ...


Ids = Id | Iterable[Id] | _Column  # one id, or a list, an array or a column of them


class UnknownIdError(InputError):
    """Some of the ids asked for are not among the store's rows. `ids` lists them."""

    def __init__(self, message: str, ids: list[Any] | None = None) -> None:
        super().__init__(message)
        self.ids = ids or []


class IdIndex:
    """Gives the store's rows for `kept` ids, and otherwise positions among all nodes of a type."""

    def __init__(
        self, place: Callable[[int], PageFiles], store: StoreFolder, node_type: str, kept: bool
    ) -> None:
        """`place` says where so many files are kept."""
        self._store, self._type, self._kept = store, node_type, kept
        kind = store.contents.node_types[node_type]
        self._repeats = kept and store.contents.row_table is not None
        self.rows = store.rows if kept else kind.nodes
        self._ids_are_rows = not (kind.has_ids or self._repeats) and self.rows == kind.nodes
        self.dtype = self._ids(slice(1)).dtype
        self.files = place(0 if self._ids_are_rows else math.ceil(self.rows / FILE_IDS))
        self._dealt = PageFiles(self.files.folder / "dealt", self.files.count)
        self._file_buckets = math.ceil(self.rows / (max(self.files.count, 1) * BUCKET_IDS))
        self.bytes = 64 * self.rows  # with the first pass's

    def build(self, missing: list[int], spare_bytes: int) -> Iterator[int]:
        """Write the `missing` files, and yield each one's number."""
        for span in self._dealt.missing():
            stop = min((span + 1) * FILE_IDS, self.rows)
            starts = range(span * FILE_IDS, stop, _READ_IDS)
            entries = np.vstack([self._entries(at, min(at + _READ_IDS, stop)) for at in starts])
            files = self._buckets(entries) // self._file_buckets
            self._dealt.write(span, _paged(entries, files, self.files.count))
        for file in missing:
            pages = (self._dealt.read(span, file) for span in range(self._dealt.count))
            entries = np.vstack([page[page[:, 2] > 0] for page in map(_unpacked, pages)])
            buckets = self._buckets(entries) % self._file_buckets
            self.files.write(file, _paged(entries, buckets, self._file_buckets))
            yield file
        self._dealt.folder.remove()

    def find(self, texts: NDArray[np.object_]) -> NDArray[np.int64]:
        """Each id's row, or `UNSEEN`."""
        if self.dtype.hasobject:
            return self._rows(texts)
        numbers, rows = self._numbers(texts), np.full(len(texts), UNSEEN)
        usable = numbers.is_valid().to_numpy(zero_copy_only=False)
        rows[usable] = self._rows(numbers.drop_null().to_numpy())
        return rows

    def require(self, asked: list[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """The ids as the store spells them, and their rows. Raises `UnknownIdError`."""
        rows = self.find(texts := as_texts(asked))
        if (rows == UNSEEN).any():
            raise self.unknown([asked[at] for at in np.flatnonzero(rows == UNSEEN)])
        return self.spelled(texts), rows

    def spelled(self, texts: NDArray[np.object_]) -> NDArray[Any]:
        """As numbers, where the store's ids are numbers and so are all of these."""
        if self.dtype.hasobject or (numbers := self._numbers(texts)).null_count:
            return texts
        return np.asarray(numbers.to_numpy())

    def _numbers(self, texts: NDArray[np.object_]) -> pa.Array:
        return as_integers(pa.array(texts, pa.string()), pa.from_numpy_dtype(self.dtype))

    def _rows(self, ids: NDArray[Any]) -> NDArray[np.int64]:
        if self._ids_are_rows:
            return np.where((ids >= 0) & (ids < self.rows), ids, UNSEEN)
        keys, rows = _keys(ids), np.full(len(ids), UNSEEN)
        for at, (bucket, key) in enumerate(zip(self._buckets(keys).tolist(), keys, strict=True)):
            page = _unpacked(self.files.read(*divmod(bucket, self._file_buckets)))
            for _, second, row in page[page[:, 0] == key[0]]:
                if row and second == key[1]:
                    rows[at] = row - 1
        return rows

    def _ids(self, rows: slice) -> NDArray[Any]:
        return self._store.ids_of(rows) if self._kept else self._store.ids_at(rows, self._type)

    def _entries(self, start: int, stop: int) -> Entries:
        """A node with several dated rows is known by its last, which is the latest."""
        ids = self._ids(slice(start, stop + self._repeats))
        rows = np.arange(start, stop)
        if self._repeats:
            rows = rows[np.append(ids[1:] != ids[:-1], True)[: len(rows)]]
        return np.column_stack([_keys(ids[rows - start]), (rows + 1).astype(np.uint64)])

    def _buckets(self, keys: Entries) -> NDArray[np.int64]:
        return (keys[:, 0] % np.uint64(self.files.count * self._file_buckets)).astype(np.int64)

    def unknown(self, ids: list[Any]) -> UnknownIdError:
        store, more = self._store, len(ids) - _NAMED
        names = ", ".join(map(repr, ids[:_NAMED])) + (f" and {more:,} more" if more > 0 else "")
        text = f"{store.path} has no row for the id{'s' * (len(ids) > 1)} {names}."
        if self._repeats:
            return UnknownIdError(f"{text} `score_new` scores any node at any time.", ids)
        if store.rows < store.nodes:
            text += f" It keeps {store.rows:,} of {store.nodes:,} nodes: precompute with --nodes "
            text += "all to keep them all."
        return UnknownIdError(f"{text} `score_new` scores a node that the store never saw.", ids)


def is_single(value: Any) -> bool:
    return isinstance(value, str) or not isinstance(value, Iterable)


def as_list(values: Any) -> list[Any]:
    """Plain Python values, from a list, a range, an array, a series, or one value alone."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return list(values.to_pylist())
    if hasattr(values, "columns"):  # a table would give its columns' names
        raise InputError("Give one column of ids, such as frame['id'], and not a whole table.")
    values = values.tolist() if hasattr(values, "tolist") else values
    return [values] if is_single(values) else list(values)


def as_texts(ids: list[Any]) -> NDArray[np.object_]:
    """`12` and `"12"` are the same id."""
    return np.array(list(map(_as_text, ids)), object)


def _as_text(name: Any) -> str:
    """pandas turns whole numbers into floats. From 2^53 up, those could name the wrong node."""
    is_whole = isinstance(name, float) and name.is_integer() and abs(name) < 2**53
    return str(int(name) if is_whole else name)


def _keys(ids: NDArray[Any]) -> Entries:
    """Two numbers for each id. The first is spread evenly, and both together tell ids apart."""
    if ids.dtype.hasobject:
        text = (name.encode(errors="surrogatepass") for name in ids.tolist())
        digests = b"".join(hashlib.blake2b(name, digest_size=16).digest() for name in text)
        return np.frombuffer(digests, "<u8").reshape(-1, 2)
    exact = ids.astype(np.uint64)
    mixed = (exact ^ (exact >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    return np.column_stack([mixed ^ (mixed >> 29), exact])


def _paged(entries: Entries, pages: NDArray[np.int64], count: int) -> Entries:
    """Each entry on its page. All `count` pages are as long as the fullest."""
    order, sizes = np.argsort(pages, kind="stable"), np.bincount(pages, minlength=count)
    places = np.arange(len(entries)) - np.repeat(sizes.cumsum() - sizes, sizes)
    paged = np.zeros((count, max(1, sizes.max()), 3), np.uint64)
    paged[pages[order], places] = entries[order]
    return paged


def _unpacked(page: bytes) -> Entries:
    return np.frombuffer(page, np.uint64).reshape(-1, 3)
