"""How new stages are cut into chunks and units.

No cut depends on memory, threads or workers. That is why a job can resume under other resources,
and why its sums, which follow the cuts, always have the same bits. A store records each stage's
grid, so the constants here can be tuned without touching any store that exists.
"""

import math

from polyprep.store.arrays import even_chunk

SPAN_ROWS = 2**16
Grid = dict[str, int]

_CACHE_LINE_CHANNELS = 16
_SMALL_NODES, _SMALL_GRAPH_GROUP = 2**17, 128
_FEATURE_UNIT_BYTES = 2**27
_ROW_UNIT_VALUES, _MOST_UNIT_ROWS = 2**23, 2**18
_EVENT_CHUNK_BYTES, _RUN_CHUNKS = 2**20, 96  # even, so that a run holds both copies of an event


def group_channels(nodes: int, channels: int) -> int:
    """A chunk's channels: a cache line's worth, or more where that would make tiny files."""
    most = _SMALL_GRAPH_GROUP if nodes <= _SMALL_NODES else _CACHE_LINE_CHANNELS
    return min(most, 1 << (channels - 1).bit_length())


def graph_grid(rows: int, entries: int, weighted: bool) -> Grid:
    """`entries` is an upper bound, since repeats are found only by sorting."""
    most_edges = 2**21 if weighted else 2**23
    return {
        "run_edges": min(max(math.ceil(entries / 16), 2**20), most_edges),
        "chunk_rows": even_chunk(rows + 1, 8 * SPAN_ROWS),
        # Enough chunks to share among threads, and none so small that its file costs more than it.
        "entry_chunks": 64,
        "least_chunk_entries": 2**16,
        "most_chunk_entries": 2**20,
    }


def entry_chunk(grid: Grid, entries: int) -> int:
    """The length of a chunk of entries, in a graph with this grid."""
    share = max(entries // grid["entry_chunks"], grid["least_chunk_entries"])
    return even_chunk(entries, min(share, grid["most_chunk_entries"]))


def features_grid(nodes: int, channels: int, group: int) -> Grid:
    rows = even_chunk(nodes, min(SPAN_ROWS, 2**23 // channels))
    chunks = max(1, _FEATURE_UNIT_BYTES // (4 * rows * channels))
    return {"chunk_rows": rows, "unit_rows": rows * chunks, "group_channels": group}


def feature_units(grid: Grid, nodes: int) -> int:
    return math.ceil(nodes / grid["unit_rows"])


def nodes_grid(nodes: int, rows: int, label_columns: int) -> Grid:
    most_labels = max(1, min(SPAN_ROWS, 2**21 // max(label_columns, 1)))
    return {
        "chunk_rows": even_chunk(rows, SPAN_ROWS),
        "label_chunk_rows": even_chunk(rows, most_labels),
        "id_chunk_rows": even_chunk(nodes, SPAN_ROWS),
    }


def view_grid(rows: int, group: int) -> Grid:
    return {"chunk_rows": even_chunk(rows, min(SPAN_ROWS, 2**20 // group)), "group_channels": group}


def row_view_grid(rows: int, channels: int) -> Grid:
    """A row view keeps all its channels in one chunk, and its unit is a range of rows."""
    chunk = even_chunk(rows, max(1, min(SPAN_ROWS, 2**20 // channels)))
    chunks = max(1, min(_ROW_UNIT_VALUES // channels, _MOST_UNIT_ROWS) // chunk)
    return {"chunk_rows": chunk, "unit_rows": chunk * chunks, "group_channels": channels}


def events_grid(events: int, columns: int) -> Grid:
    """Events are sorted in runs, and a reader holds about two chunks of each run."""
    chunk = even_chunk(events, max(1, _EVENT_CHUNK_BYTES // (16 + 4 * columns)))
    return {"chunk_rows": chunk, "unit_rows": chunk * _RUN_CHUNKS}
