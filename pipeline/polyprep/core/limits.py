"""The largest inputs that polyprep accepts."""

from polyprep.core.errors import InputError

MAX_NODES = 2**32 - 1  # neighbours are stored as uint32
MAX_EDGES = 2**36
MAX_CHANNELS = 2**16
MAX_CLASSES = 2**16
MAX_ORDER = 100
MAX_PATH_LENGTH = 16
MAX_VIEWS = 256
MAX_THREADS = 1024


def check_limits(name: str, *, nodes: int = 0, edges: int = 0, channels: int = 0) -> None:
    """Refuse the input `name` if it is past a limit. Call this before allocating by its shape."""
    for count, limit, unit in (
        (nodes, MAX_NODES, "nodes"),
        (edges, MAX_EDGES, "edges"),
        (channels, MAX_CHANNELS, "channels"),
    ):
        if count > limit:
            raise InputError(f"{name} has {count:,} {unit}, and the limit is {limit:,}.")
