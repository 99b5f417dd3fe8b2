"""What the ingest stages will need, known before they run, and how they then use a machine."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from polyprep.core.machine import PROCESS_BYTES, Machine
from polyprep.inputs.streams import BATCH_BYTES
from polyprep.views.backends.plan import CUDA_PROCESS_BYTES, CUDA_SPARE_BYTES

CARD_SORTS_AT_ONCE = 4  # so that some copy to and from pinned memory while another sorts


class SortCost(NamedTuple):
    """The memory that a graph stage takes if its sort leaves nothing on the disk."""

    run_bytes: int = 0
    merged_bytes: int = 0
    card_bytes: int = 0  # for one task to sort on a GPU


class IngestCost(NamedTuple):
    task_bytes: int  # memory of its largest task
    stored_bytes: int
    temporary_bytes: int = 0  # the most that it has on disk besides
    sort: SortCost = SortCost()


@dataclass(frozen=True)
class SortPlan:
    """Where edges are sorted, and where they wait between the steps of the sort."""

    in_memory: bool = False  # else on the disk
    on_card: bool = False
    card_holds_runs: bool = False


class IngestPlan(NamedTuple):
    tasks: int  # how many run at once on a worker; below 1, the memory is too little
    sort: SortPlan
    least_memory_bytes: int
    peak_memory_bytes: int
    peak_device_bytes: int


def plan_ingest(costs: Collection[IngestCost], machine: Machine) -> IngestPlan:
    """Tasks get the memory first. The sorts stay off the disk if what is left holds them all."""
    each = max((cost.task_bytes for cost in costs), default=1)
    process = PROCESS_BYTES + (CUDA_PROCESS_BYTES if machine.device_bytes else 0)
    tasks = min(machine.threads, (machine.memory_bytes - process) // each)
    runs = sum(cost.sort.run_bytes for cost in costs)
    merged = sum(cost.sort.merged_bytes for cost in costs)
    working = max((cost.sort.card_bytes for cost in costs), default=0)
    card = CUDA_SPARE_BYTES + CARD_SORTS_AT_ONCE * working
    on_card, card_has_room = card <= machine.device_bytes, card + runs <= machine.device_bytes
    host, held = process + tasks * each, merged + (0 if card_has_room else runs)
    in_memory = machine.hands_on and host + held <= machine.memory_bytes
    sort = SortPlan(in_memory, on_card, in_memory and card_has_room)
    card_peak = on_card * card + sort.card_holds_runs * runs
    return IngestPlan(tasks, sort, process + each, host + in_memory * held, card_peak)


def batches_bytes(input_bytes: int) -> int:
    """The memory that an input's stream holds while it is read."""
    return min(4 * BATCH_BYTES, 2 * input_bytes)
