"""Opening a request's input: for the job itself, or only to plan it in advance."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress, quiet
from polyprep.core.files import Location
from polyprep.core.machine import Machine
from polyprep.core.sizes import format_size, memory_budget
from polyprep.engine.execution.workers import Workers, connect, local_machine
from polyprep.engine.folders import Folders
from polyprep.engine.job import Job
from polyprep.engine.plan import Needs, Plan, describe_plan, make_plan
from polyprep.engine.request.composing import job_on_input
from polyprep.engine.request.request import Request
from polyprep.engine.stage_list import job_device, job_needs
from polyprep.inputs.named.download import require_download_disk
from polyprep.inputs.streams import Download
from polyprep.inputs.workspace import Workspace
from polyprep.settings.precompute import PrecomputeSettings
from polyprep.settings.resources import Resources
from polyprep.store.manifest import Manifest
from polyprep.views.backends.registry import Ask, ask_here, require_device


def open_job(
    request: Request,
    manifest: Manifest,
    shared: Location,
    private: Location,
    progress: Progress,
    dry_run: bool,
) -> Job:
    """An input that must be converted goes to `shared`, by way of `private`."""
    memory = memory_budget(request.settings.memory)
    workspace = Workspace(shared, Path(private.url), memory, progress, dry_run)
    private.remove()
    workspace.scratch.mkdir(parents=True)
    try:
        return job_on_input(request, workspace, manifest)
    finally:
        private.remove()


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
    job = _outline(request, manifest, folders, progress)
    device = job_device(job, settings.device, machine, progress if settings.dry_run else quiet, ask)
    needs = job_needs(job, device)
    if device == "cuda":
        machine = replace(machine, device_bytes=min(ask(require_device, device)))
    plan = make_plan(needs, machine) if download is not None else None
    try:
        plan = _plan_on_disks(needs, machine, folders, job, download)
    except InputError as error:
        if plan is None or not settings.dry_run:
            raise
        # The plan of a set that is not here yet is how one chooses a machine for it.
        progress(Notice(f"This machine could not run it. {error}", warning=True))
    if download is not None:
        peak = max(download.peak_bytes, download.kept_bytes + plan.peak_disk_bytes)
        plan = replace(plan, download_bytes=peak - plan.peak_disk_bytes)
    if settings.dry_run or download is not None:
        progress(Notice(describe_plan(needs, plan)))
    return job, plan


@contextmanager
def describe_workers(resources: Resources, progress: Progress) -> Iterator[tuple[Machine, Ask]]:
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
    disks = folders.disks(job.contents, folders.scratch, download)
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


def needs_for(**options: Any) -> Needs:
    """What `precompute(**options)` would need for a new store, on whatever machine."""
    request = Request(PrecomputeSettings.given(None, **options))
    job = _outline(request, Manifest(), Folders(request.root, request.settings.scratch), quiet)
    return job_needs(job, "cuda" if request.settings.device == "cuda" else "cpu")


def _outline(request: Request, manifest: Manifest, folders: Folders, progress: Progress) -> Job:
    """The job, with a source that is good only for its sizes."""
    parent = folders.scratch.parent.url if request.settings.scratch is not None else None
    if parent is not None:
        os.makedirs(parent, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent) as temporary:
        shared, private = (Location.of(temporary) / name for name in ("input", "reading"))
        return open_job(request, manifest, shared, private, progress, dry_run=True)
