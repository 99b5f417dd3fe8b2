"""The plan: block widths, peak memory and disk, as a pure function of shapes and resources."""

import math
from dataclasses import dataclass, field

from polyprep.core.errors import InputError
from polyprep.core.machine import Machine, process_bytes
from polyprep.core.sizes import MIB, counted, format_size
from polyprep.engine.ingest.costs import IngestCost, SortPlan, plan_ingest
from polyprep.store.contents import stage_kind
from polyprep.views.backends.plan import BlockPlan
from polyprep.views.operators.operator import Operator

_FREED_BYTES = 96 * MIB  # at most this much of the ingest stays with the allocator
_SMALL_CHECKPOINTS = 8 * 2**30


@dataclass(frozen=True)
class Needs:
    """A job's stages, as the plan sees them."""

    ingest: dict[str, IngestCost]
    work: list[Operator]  # the views that are still to be made
    view_bytes: dict[str, int]  # of every view that the store will hold
    resident_bytes: int = 0  # what the worker's process holds already, such as torch and a model

    @property
    def ingest_task_bytes(self) -> int:
        return max((cost.task_bytes for cost in self.ingest.values()), default=1)

    @property
    def process_bytes(self) -> int:
        """What a process holds while it makes views, besides their blocks."""
        return process_bytes(self.resident_bytes) + min(_FREED_BYTES, self.ingest_task_bytes)


@dataclass(frozen=True)
class Disks:
    """Free bytes, or None where unknown. `work_bytes` counts only if `separate`."""

    store_bytes: int | None = None
    work_bytes: int | None = None
    separate: bool = False
    sorted: bool = False  # whether the graph stages are already done


@dataclass(frozen=True)
class ViewCost:
    """What one view of a plan takes."""

    name: str
    terms: int
    channels: int
    passes: int  # over the graph, for each block of channels; paths share those of their prefixes
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How a job will use a worker and the disk. Its blocks are those of the first view."""

    block_channels: int
    blocks: int
    threads: int
    holds_graph: bool  # whether a block keeps the graph in memory after its first hop
    ingest_tasks: int  # how many run at once on a worker
    sort: SortPlan
    checkpoints: int  # copies that a block may have on disk; with 1 the old goes before the new
    memory_bytes: int
    peak_memory_bytes: int
    store_bytes: int
    spill_bytes: int
    checkpoint_bytes: int
    peak_disk_bytes: int  # without a download
    device_bytes: int = 0  # free on a worker's GPU, when the job uses one
    peak_device_bytes: int = 0
    device_holds_graph: bool = False  # whether the graph stays on the GPU, or streams to it
    download_bytes: int = 0  # what a download that is still to come adds to that peak
    views: list[ViewCost] = field(default_factory=list)
    advice: str = ""  # a setting that would make the job much faster


def make_plan(needs: Needs, machine: Machine, disks: Disks | None = None) -> Plan:
    """Raises InputError, naming the setting to change, if the job cannot fit."""
    blocks = [(operator, block_plan(needs, operator, machine)) for operator in needs.work]
    ingest = plan_ingest(needs.ingest.values(), machine)
    if ingest.tasks < 1:
        raise _short_of_memory(needs, machine)
    checkpoint = max(operator.checkpoint_bytes(plan, machine.workers) for operator, plan in blocks)
    pieces = max(operator.temporary_bytes(plan, machine.workers) for operator, plan in blocks)
    (first, plan), store = blocks[0], sum(_stored_bytes(needs).values())
    copies = _checkpoints_that_fit(needs, checkpoint, pieces, disks or Disks())
    return Plan(
        block_channels=plan.block_channels,
        blocks=math.ceil(first.first.channels / plan.block_channels),
        threads=plan.threads,
        holds_graph=plan.holds_graph,
        ingest_tasks=ingest.tasks,
        sort=ingest.sort,
        checkpoints=copies,
        memory_bytes=machine.memory_bytes,
        peak_memory_bytes=max(
            ingest.peak_memory_bytes, *(plan.peak_memory_bytes for _, plan in blocks)
        ),
        store_bytes=store,
        spill_bytes=_spill_bytes(needs),
        checkpoint_bytes=checkpoint,
        peak_disk_bytes=max(_ingest_disk_bytes(needs), store + pieces + copies * checkpoint),
        device_bytes=machine.device_bytes,
        peak_device_bytes=max(
            ingest.peak_device_bytes, *(plan.peak_device_bytes for _, plan in blocks)
        ),
        device_holds_graph=plan.device_holds_graph,
        advice=first.advice(plan, needs.process_bytes).strip(),
        views=[
            ViewCost(name, v.terms, v.channels, operator.passes(name), operator.stored_bytes(name))
            for operator in needs.work
            for name, v in operator.views.items()
        ],
    )


def block_plan(needs: Needs, operator: Operator, machine: Machine) -> BlockPlan:
    if (plan := operator.plan(machine, needs.process_bytes)) is None:
        raise _short_of_memory(needs, machine)
    return plan


def describe_plan(needs: Needs, plan: Plan, in_full: bool = True) -> str:
    """`in_full` lists what each view will cost."""
    first, disk = needs.work[0], plan.peak_disk_bytes + plan.download_bytes
    work = f"{counted(first.first.channels, 'channel')} in blocks of {plan.block_channels}"
    if first.contents.row_table is not None:
        work = counted(first.contents.rows, "row")
    text = (
        f"Plan: {work}, on {counted(plan.threads, 'thread')}. Memory: at most "
        f"{format_size(plan.peak_memory_bytes)} of {format_size(plan.memory_bytes)}. "
        f"Disk: at most {format_size(disk)}"
        f"{' with the download' if plan.download_bytes else ''}, of which the store keeps "
        f"{format_size(plan.store_bytes)}."
    )
    if plan.checkpoint_bytes and not plan.checkpoints:
        why = "--reorthogonalize saves none" if _reorthogonalizes(needs) else "the disk has no room"
        text += f" No checkpoints ({why}): an interrupted block starts again."
    text += _describe_gpu(plan) if plan.peak_device_bytes else f" {plan.advice}".rstrip()
    if len(needs.view_bytes) > 1:
        text += f" Views to make: {len(plan.views)}."
        text += in_full * "".join(
            f"\n  {view.name}: {view.terms} x {counted(view.channels, 'channel')}, "
            f"{counted(view.passes, 'pass', 'passes')}, {format_size(view.bytes)}"
            for view in plan.views
        )
    return text


def _describe_gpu(plan: Plan) -> str:
    return (
        f" GPU: at most {format_size(plan.peak_device_bytes)} of {format_size(plan.device_bytes)}, "
        f"and the graph {'stays on' if plan.device_holds_graph else 'streams to'} it."
    )


def _reorthogonalizes(needs: Needs) -> bool:
    return needs.work[0].contents.reorthogonalize


def _short_of_memory(needs: Needs, machine: Machine) -> InputError:
    least = max(operator.least_memory(needs.process_bytes) for operator in needs.work)
    least = max(least, plan_ingest(needs.ingest.values(), machine).least_memory_bytes)
    first = needs.work[0]
    if least <= machine.memory_bytes:
        return InputError(
            f"One channel of {first.contents.nodes:,} nodes does not fit in the card's "
            f"{format_size(machine.device_bytes)}. Use --device cpu."
        )
    other = ", or leave out --reorthogonalize" if _reorthogonalizes(needs) else ""
    return InputError(
        f"This job needs at least {format_size(least + MIB)} for {first.contents.nodes:,} nodes, "
        f"and has {format_size(machine.memory_bytes)}. Raise --memory{other}."
    )


def _stored_bytes(needs: Needs) -> dict[str, int]:
    parts = {"views": sum(needs.view_bytes.values())}
    for stage, cost in needs.ingest.items():
        parts[stage_kind(stage)] = parts.get(stage_kind(stage), 0) + cost.stored_bytes
    return parts


def _spill_bytes(needs: Needs) -> int:
    return sum(cost.temporary_bytes for cost in needs.ingest.values())


def _ingest_disk_bytes(needs: Needs) -> int:
    return _spill_bytes(needs) + sum(cost.stored_bytes for cost in needs.ingest.values())


def _ways_to_shrink(needs: Needs) -> list[str]:
    contents = needs.work[0].contents
    ways = {
        "keep fewer rows with --nodes labeled": contents.rows == contents.target_nodes,
        "use --precision half": contents.precision != "half" and not contents.row_table,
        "name fewer --edge-columns": any(table.columns for table in contents.events.values()),
        "ask for fewer --views": len(needs.view_bytes) > 1,
        "lower --order": not contents.row_table,
    }
    return [way for way, helps in ways.items() if helps]


def _checkpoints_that_fit(needs: Needs, checkpoint_bytes: int, pieces: int, disks: Disks) -> int:
    """`pieces` is what blocks narrower than a group hold on disk until they are joined."""
    stored = _stored_bytes(needs)
    total, free = sum(stored.values()), disks.store_bytes
    if free is not None and total > free:
        parts = ", ".join(f"{name} {format_size(size)}" for name, size in stored.items() if size)
        raise InputError(
            f"The store needs {format_size(total)} ({parts}), and its disk has {format_size(free)} "
            f"free. Choose another --store, or {', or '.join(_ways_to_shrink(needs))}."
        )
    if disks.separate:
        # Alone on a disk, the sort's runs and merged ranges take up to twice the ranges.
        free, sorting, kept = disks.work_bytes, 2 * _spill_bytes(needs), pieces
    else:
        sorting, kept = _ingest_disk_bytes(needs), total + pieces
    needed = kept if disks.sorted else max(kept, sorting)
    if free is not None and needed > free:
        raise InputError(
            f"With its temporary files this job needs {format_size(needed)}, and the disk has "
            f"{format_size(free)} free. Point --scratch at a larger disk."
        )
    if _reorthogonalizes(needs) or not checkpoint_bytes:
        return 0
    # A second copy guards only the moments in which one is being saved, so it may not cost much.
    wanted = 2 if 2 * checkpoint_bytes <= max(total // 2, _SMALL_CHECKPOINTS) else 1
    return wanted if free is None else min(wanted, max(free - kept, 0) // checkpoint_bytes)
