"""Planning a job in advance, for `--dry-run` or before a download. The store is only read."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress, quiet
from polyprep.core.files import Location
from polyprep.core.machine import Machine
from polyprep.core.sizes import counted, format_size
from polyprep.engine.execution.workers import Workers, connect, local_machine
from polyprep.engine.folders import Folders, is_blank
from polyprep.engine.job import Job
from polyprep.engine.plan import Disks, Needs, Plan, describe_plan, make_plan
from polyprep.engine.request.composing import job_on_input
from polyprep.engine.request.request import Request
from polyprep.engine.results import PrecomputeResult, result_of
from polyprep.engine.snapshots import largest_snapshots
from polyprep.inputs.named.download import require_download_disk
from polyprep.inputs.source import Download
from polyprep.settings.resources import Resources
from polyprep.store.contents import NODES
from polyprep.store.manifest import Manifest
from polyprep.store.markers import COMPLETE
from polyprep.views.backends.registry import Ask, ask_here, card_bytes


def dry_run(request: Request, folders: Folders, progress: Progress) -> PrecomputeResult:
    root = request.root
    manifest = Manifest() if is_blank(root) else Manifest.read(root)
    request.inherit_from_store(manifest)
    request.refuse_changes(manifest)
    with _workers(request.settings, progress) as (machine, ask):
        job, plan = plan_in_advance(request, manifest, folders, machine, progress, ask)
    left = {
        stage: units - len(job.store.markers(stage).names() - {COMPLETE})
        for stage, units in job.contents.units.items()
        if not job.store.is_finished(stage)
    }
    return result_of(root, job.contents, left, {}, plan)


def plan_in_advance(
    request: Request,
    manifest: Manifest,
    folders: Folders,
    machine: Machine,
    progress: Progress,
    ask: Ask,
) -> tuple[Job, Plan]:
    """Plan the whole job, download included, without writing to the store or downloading."""
    settings, download = request.settings, request.inputs.download
    job = outline(request, manifest, progress)
    device = job.choose_device(
        settings.device, machine, progress if settings.dry_run else quiet, ask
    )
    needs = job.needs(device)
    if device == "cuda":
        machine = replace(machine, device_bytes=card_bytes(ask))
    plan = make_plan(needs, machine) if download is not None else None
    try:
        plan = _plan_on_disks(needs, machine, folders, job, download)
    except InputError as error:
        if plan is None or not settings.dry_run:
            raise
        # The plan of a set that is not here yet is how one chooses a machine for it.
        progress(Notice(f"This machine could not run it. {error}", warning=True))
    plan, snapshots = with_snapshots(plan, job, machine, folders.disks(job.store, folders.scratch))
    if download is not None:
        peak = max(download.peak_bytes, download.kept_bytes + plan.peak_disk_bytes)
        plan = replace(plan, download_bytes=peak - plan.peak_disk_bytes)
    if settings.dry_run or download is not None:
        progress(Notice(describe_plan(needs, plan) + snapshots))
    return job, plan


def with_snapshots(plan: Plan, job: Job, machine: Machine, disks: Disks) -> tuple[Plan, str]:
    """`plan` with the memory and the disk that the job's snapshots take, and a line on their work.

    They are made one at a time, and each keeps only its views until the rows have been copied.
    """
    kept, working, memory, text = 0, 0, plan.peak_memory_bytes, ""
    for count, snapshot in largest_snapshots(job):
        needs = snapshot.needs("cpu")
        own = make_plan(needs, machine)
        left = sum(needs.view_bytes.values()) + needs.ingest[NODES].stored_bytes
        kept, working = kept + count * left, max(working, own.peak_disk_bytes - left)
        memory = max(memory, own.peak_memory_bytes)
        text += (
            f"\nThat includes {counted(count, 'snapshot')}. Each is a precompute of its own, of up "
            f"to {counted(snapshot.contents.edges, 'edge')} and "
            f"{counted(len(own.views), 'view')}, and takes up to "
            f"{format_size(own.peak_disk_bytes)} of disk."
        )
    disk = max(plan.peak_disk_bytes, plan.store_bytes + kept + working)
    if text and disks.store_bytes is not None and disk > disks.store_bytes:
        text += f" The disk has only {format_size(disks.store_bytes)} free."
    return replace(plan, peak_disk_bytes=disk, peak_memory_bytes=memory), text


@contextmanager
def _workers(resources: Resources, progress: Progress) -> Iterator[tuple[Machine, Ask]]:
    """What a cluster would offer, and a way to ask its workers. It starts no local cluster."""
    if resources.scheduler is None:
        yield local_machine(resources), ask_here
        return
    with ExitStack() as stack:
        workers = Workers(connect(resources, stack), progress)
        yield workers.smallest(resources), workers.ask


def _plan_on_disks(
    needs: Needs, machine: Machine, folders: Folders, job: Job, download: Download | None
) -> Plan:
    """Refuses a download that does not fit, or that would leave too little room for the job."""
    disks = folders.disks(job.store, folders.scratch, download)
    if download is None:
        return make_plan(needs, machine, disks)
    require_download_disk(download.folder, download.peak_bytes, f"Downloading {job.contents.name}")
    try:
        return make_plan(needs, machine, disks)
    except InputError as error:
        raise InputError(
            f"{error} That is with the {format_size(download.kept_bytes)} that the download will "
            f"keep in {download.folder}, which --data-dir can put on another disk."
        ) from None


def outline(request: Request, manifest: Manifest, progress: Progress = quiet) -> Job:
    """The job, with a source that is good only for its sizes."""
    parent = None
    if request.settings.scratch is not None:
        parent = Folders(request.root, request.settings.scratch).scratch.parent.url
        os.makedirs(parent, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent) as temporary:
        shared, private = (Location.of(temporary) / name for name in ("input", "reading"))
        return job_on_input(request, manifest, shared, private, progress, dry_run=True)
