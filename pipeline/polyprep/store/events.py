"""A table of events in a store, sorted by one key and by time.

It is kept as sorted runs, each a range of the input. Readers merge the runs as they go, so that
nothing is written twice.
"""

import math
from dataclasses import dataclass
from typing import Literal, Self, cast

from polyprep.core.files import Location, fingerprint
from polyprep.store.arrays import StoredArray
from polyprep.store.contents import EVENTS, Contents, stage_kind
from polyprep.store.grids import events_grid
from polyprep.store.records import LABELS, EventsRecord

# Whose events they are. With "both", each is listed twice: for its source and for its target.
KeyedBy = Literal["source", "target", "both", "pair"]


def is_of_labels(table: str) -> bool:
    """Whether a table of events, by its name, holds earlier labels."""
    return f":{LABELS}" in table


def events_stage(table: str, keyed_by: KeyedBy) -> str:
    return f"{EVENTS}:{table}:{keyed_by}"


def with_events(contents: Contents, table: str, keyed_by: KeyedBy) -> Contents:
    record = contents.events[table]
    count = record.count * _copies(keyed_by)
    grid = events_grid(count, len(record.columns))
    state, runs = fingerprint(record.fingerprint, keyed_by), math.ceil(count / grid["unit_rows"])
    return contents.with_stage(events_stage(table, keyed_by), state, grid, runs)


@dataclass(frozen=True)
class EventShape:
    """The sizes of one events stage."""

    table: str
    keyed_by: KeyedBy
    record: EventsRecord
    chunk_rows: int
    run_rows: int

    @classmethod
    def of(cls, contents: Contents, stage: str) -> Self:
        table, _, keyed_by = stage.partition(":")[2].rpartition(":")
        chunk, run = (contents.grids[stage][key] for key in ("chunk_rows", "unit_rows"))
        return cls(table, cast(KeyedBy, keyed_by), contents.events[table], chunk, run)

    @property
    def copies(self) -> int:
        return _copies(self.keyed_by)

    @property
    def rows(self) -> int:
        return self.record.count * self.copies

    @property
    def runs(self) -> int:
        return math.ceil(self.rows / self.run_rows)

    @property
    def run_chunks(self) -> int:
        return self.run_rows // self.chunk_rows

    @property
    def row_bytes(self) -> int:
        return 16 + 4 * len(self.record.columns)

    def arrays(self, folder: Location) -> dict[str, StoredArray]:
        """The events, and each chunk's first and last key and its first time."""
        rows, chunk, columns = self.rows, self.chunk_rows, len(self.record.columns)
        chunks = math.ceil(rows / chunk)
        fence = (chunks,), (max(min(self.run_chunks, chunks), 1),)
        arrays = [
            StoredArray(folder / "keys", (rows,), (chunk,), "uint64", ("event",)),
            StoredArray(folder / "times", (rows,), (chunk,), "float64", ("event",)),
            StoredArray(folder / "first_keys", *fence, "uint64", ("chunk",)),
            StoredArray(folder / "last_keys", *fence, "uint64", ("chunk",)),
            StoredArray(folder / "first_times", *fence, "float64", ("chunk",)),
        ]
        if columns:
            shapes = (rows, columns), (chunk, columns)
            arrays.append(StoredArray(folder / "values", *shapes, "float32", ("event", "column")))
        return {array.location.name: array for array in arrays}


def event_shapes(contents: Contents) -> dict[str, EventShape]:
    """By stage."""
    return {s: EventShape.of(contents, s) for s in contents.paths if stage_kind(s) == EVENTS}


def _copies(keyed_by: KeyedBy) -> int:
    return 2 if keyed_by == "both" else 1
