"""What an ingest stage will need, known before it runs."""

from typing import NamedTuple

from polyprep.inputs.streams import BATCH_BYTES


class IngestCost(NamedTuple):
    task_bytes: int  # memory of its largest task
    stored_bytes: int
    temporary_bytes: int = 0  # the most that it has on disk besides


def batches_bytes(input_bytes: int) -> int:
    """The memory that an input's stream holds while it is read."""
    return min(4 * BATCH_BYTES, 2 * input_bytes)
