"""How the cells of an edge table become the numbers that histories sum up."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import fingerprint
from polyprep.inputs.arrays.npy import FileArray
from polyprep.inputs.encoding.categories import CategoryEncoder
from polyprep.inputs.encoding.encoder import Encoder, NumberEncoder, stable_hash
from polyprep.inputs.encoding.encoding import Encoding
from polyprep.inputs.encoding.selection import recorded_encoders
from polyprep.inputs.events.staged import BLANK, StagedEvents
from polyprep.inputs.labels import IGNORE_INDEX
from polyprep.inputs.tables.numbers import blanked, read_numbers
from polyprep.inputs.tables.table import Cells, Table, is_filled
from polyprep.settings.columns import ColumnSettings
from polyprep.settings.inputs import listed

# Each category becomes a dozen channels or more in a history, so fewer get one than in a feature.
_CATEGORIES = 8
_WAY_OUT = "Correct it, or list the column in --categorical, or leave it out of --edge-columns."
LABELS_SUFFIX = ":labels"  # of the owner of an edge table's label columns
Words = NDArray[np.uint32]


class EventColumns:
    """Parses some columns batch after batch, and fits their encoding on the training period.

    One of `optional`, which nobody asked for, is given up if it turns out not to hold numbers.
    """

    def __init__(
        self,
        owner: str,
        encoding: Encoding,
        chosen: Collection[int],
        optional: Collection[int] = (),
        flags: Collection[str] | None = None,
    ) -> None:
        """`flags` names the boolean columns of an `encoding` that is fitted already."""
        self._owner, self._encoding, self._optional = owner, encoding, optional
        self._encoders = dict(zip(chosen, encoding.columns, strict=True))
        self._flags, self.columns = flags, list(chosen)
        self._filled: set[int] = set()  # the columns that have a number in the training period
        self._not_flags: set[int] = set()  # those that have one other than 0 and 1
        self._given_up: set[int] = set()
        self.notes: list[str] = []

    @classmethod
    def following(cls, owner: str, table: Table, recorded: dict[str, Any]) -> "EventColumns":
        """With the `encoding` of an earlier store's events."""
        encoding = Encoding.from_json(recorded)
        return cls(owner, encoding, recorded_encoders(table, encoding), flags=recorded["flags"])

    def parse(self, batch: Mapping[int, Cells], is_training: NDArray[np.bool_]) -> Iterator[Words]:
        """Each column's cells, as the words of `StagedEvents`."""
        for column, encoder in self._encoders.items():
            cells = blanked(batch[column], self._encoding.missing_values)
            if isinstance(encoder, CategoryEncoder):
                yield _codes(cells, encoder, is_training)
            else:
                yield self._numbers(cells, is_training).view(np.uint32)

    def finish(self) -> None:
        """Fit the encoding, once all batches have been parsed, unless it was fitted already."""
        if self._flags is not None:
            return
        self._given_up |= {*self._optional} - self._filled
        self.columns = [column for column in self.columns if column not in self._given_up]
        for encoder in self._encoders.values():
            if isinstance(encoder, CategoryEncoder):
                encoder.fit(np.empty(0))
                encoder.shared = 0
        self._flags = [self._encoders[at].name for at in self.columns if at not in self._not_flags]

    def stream(self, records: FileArray, time_word: int | None, first_word: int) -> StagedEvents:
        """After `finish`. `records` has what `parse` gave from `first_word` on."""
        names, flags, words, codes = list[str](), list[bool](), list[int](), list[tuple[int, ...]]()
        for word, (column, encoder) in enumerate(self._encoders.items(), first_word):
            if column in self.columns:
                own = encoder.channel_names()
                names += own
                codes += _category_codes(encoder) if isinstance(encoder, CategoryEncoder) else [()]
                words += [word] * len(own)
                flags += [encoder.name in (self._flags or ())] * len(own)
        kept = replace(self._encoding, columns=[self._encoders[at] for at in self.columns])
        return StagedEvents(
            name=records.name,
            fingerprint=fingerprint(records.fingerprint, time_word, names, flags, words, codes),
            count=records.shape[0],
            dated=time_word is not None,
            columns=tuple(names),
            flags=tuple(flags),
            encoding=kept.to_json() | {"events": self._owner, "flags": list(self._flags or ())},
            records=records,
            time_word=time_word or 0,
            words=tuple(words),
            codes=tuple(codes),
        )

    def _numbers(self, cells: Cells, is_training: NDArray[np.bool_]) -> NDArray[np.float32]:
        if (column := cells.column) in self._given_up:
            return np.zeros(len(cells), np.float32)
        try:
            values = read_quantities(cells)
        except InputError as error:
            if column not in self._optional:
                raise
            self._given_up.add(column)
            fact = str(error).removesuffix(_WAY_OUT).strip()
            self.notes.append(f"{fact} So that column is left out of the histories.")
            return np.zeros(len(cells), np.float32)
        if self._owner.endswith(LABELS_SUFFIX) and self._has_ignore_index(column, values):
            values = np.where(values == IGNORE_INDEX, np.float32(np.nan), values)
        if self._flags is None and column not in self._not_flags:
            known = values[is_training & ~np.isnan(values)]
            if len(known):
                self._filled.add(column)
            if ((known != 0) & (known != 1)).any():
                self._not_flags.add(column)
        return values

    def _has_ignore_index(self, column: int, values: NDArray[np.float32]) -> bool:
        """Whether -100 stands among labels that are otherwise 0 and 1, and so means no label."""
        if IGNORE_INDEX not in values:
            return False
        if self._flags is not None:
            return self._encoders[column].name in self._flags
        are_flags = np.isin(values, (0, 1, IGNORE_INDEX)) | np.isnan(values)
        return column not in self._not_flags and bool(are_flags.all())


def new_encoding(
    table: Table, chosen: list[int], categories: Collection[int], settings: ColumnSettings
) -> Encoding:
    """For the `chosen` columns, to be fitted."""
    is_given = settings.max_categories != ColumnSettings.max_categories
    limit = settings.max_categories if is_given else _CATEGORIES
    encoders: list[Encoder] = [
        CategoryEncoder(name=table.label(column), limit=limit)
        if column in categories
        else NumberEncoder(name=table.label(column))
        for column in chosen
    ]
    return Encoding(encoders, missing_values=tuple(listed(settings.missing_values)))


def read_quantities(cells: Cells) -> NDArray[np.float32]:
    numbers = read_numbers(cells, _WAY_OUT)
    if numbers.shape[1] != 1:
        raise cells.error(0, f"an edge column holds one number, and not a list. {_WAY_OUT}")
    with np.errstate(over="ignore"):
        values = numbers[:, 0].astype(np.float32)
    cells.refuse(np.isinf(values), f"is too large for float32. {_WAY_OUT}")
    return values


def _codes(cells: Cells, encoder: CategoryEncoder, is_training: NDArray[np.bool_]) -> Words:
    """An encoder counts all that it parses, so until it is fitted it sees only training cells."""
    codes, filled = np.full(len(cells), BLANK, np.uint32), is_filled(cells.values)
    spare = encoder if encoder.values else CategoryEncoder(name=encoder.name, limit=1)
    for parser, rows in (encoder, filled & is_training), (spare, filled & ~is_training):
        if rows.any():
            codes[rows] = _code(parser.parse(cells if rows.all() else cells.part(rows))[:, 0])
    return codes


def _category_codes(encoder: CategoryEncoder) -> list[tuple[int, ...]]:
    spellings = {value: [value] for value in encoder.values}
    for other, value in encoder.same.items():
        spellings.get(value, []).append(other)
    return [tuple(int(_code(stable_hash(text))) for text in each) for each in spellings.values()]


def _code(hashes: ArrayLike) -> Words:
    """A category's hash as a word that is never BLANK."""
    return np.asarray(hashes).astype(np.uint64).astype(np.uint32) | np.uint32(1)
