"""`precompute`: from a request to a finished store."""

import os
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from polyprep.core.errors import DamagedStoreError, InputError
from polyprep.core.events import Notice, Progress, quiet
from polyprep.engine.dry_run import dry_run, plan_in_advance, with_snapshots
from polyprep.engine.execution.cluster import open_cluster
from polyprep.engine.folders import Folders, claim
from polyprep.engine.job import Job
from polyprep.engine.label_views import make_views_of_later_splits
from polyprep.engine.like.drift import with_drift
from polyprep.engine.materialize import Engine
from polyprep.engine.plan import Plan, describe_plan, make_plan
from polyprep.engine.request.composing import job_on_input, job_on_store
from polyprep.engine.request.request import Request
from polyprep.engine.results import PrecomputeResult, result_of
from polyprep.engine.snapshots import needs_snapshots
from polyprep.settings.base import Data
from polyprep.settings.precompute import PrecomputeSettings
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.manifest import Manifest
from polyprep.views.backends.registry import require_device


class _InputNeededError(Exception):
    """A copied input turned out to be damaged, in a job that had not opened the input."""


def precompute(
    data: Data | None = None,
    /,
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> PrecomputeResult:
    """Compute views of a graph into a store, or carry on with one that was interrupted.

    Args:
        data: Short for `edges=data`. It suits a PyG `Data` or `HeteroData`, which brings its own
            features, labels and splits.
        config: A TOML file of settings. Keywords override it.
        progress: Called with each advance and notice. Without it, warnings go to `warnings`.
        **options: The flags of `polyprep precompute`, with underscores. Arrays and data frames can
            stand in for files.

    Returns:
        What was made, and at what cost. It can be passed wherever a store's path is wanted.

    Example:
        >>> made = polyprep.precompute(edges="edges.csv", features="nodes.csv", label_column="kind")
        >>> run = polyprep.train(store=made)
    """
    started = time.perf_counter()
    request = Request(PrecomputeSettings.given(config, **{"edges": data} | options))
    settings = request.settings
    if settings.scheduler is None and settings.device == "cuda":
        require_device(settings.device)
    folders = Folders(request.root, settings.scratch)
    result = (dry_run if settings.dry_run else _run)(request, folders, progress)
    if request.template is not None and not settings.dry_run:
        make_views_of_later_splits(StoreFolder.open(result), settings, progress)
    return replace(result, seconds=time.perf_counter() - started, dry_run=settings.dry_run)


def _run(request: Request, folders: Folders, progress: Progress) -> PrecomputeResult:
    settings, root = request.settings, request.root
    with claim(root) as (lease, manifest):
        request.inherit_from_store(manifest)
        if manifest.current is not None and _is_done(request, manifest, manifest.current):
            if manifest.pending is None and manifest.work is not None:
                _tidy(folders, manifest)
            return result_of(root, manifest.current, {}, {}, None)
        request.refuse_changes(manifest)
        job = _without_input(request, manifest)
        if job is None:
            request.check_first_rows()
        with open_cluster(settings, lease, progress) as cluster:
            engine = Engine(cluster, folders, settings, progress, settings.device)
            outcome = None
            with suppress(_InputNeededError):
                outcome = job and _make(request, engine, manifest, job)
            contents, plan = outcome or _read_and_make(request, engine, manifest, lease.token)
            return result_of(root, contents, cluster.made, cluster.seconds, plan)


def _without_input(request: Request, manifest: Manifest) -> Job | None:
    """The job, if the store has already copied all that it needs of the input."""
    stored = manifest.latest
    if stored is None or stored.kept is None or stored.request != request.described:
        return None
    if request.wants_histories and not stored.events:
        return None
    job = job_on_store(request, stored)
    return None if job.unread_stages() or needs_snapshots(job) else job


def _read_and_make(
    request: Request, engine: Engine, manifest: Manifest, token: str
) -> tuple[Contents, Plan]:
    folders, progress = engine.folders, engine.progress
    if request.inputs.download is not None:
        plan_in_advance(request, manifest, folders, engine.machine(), progress, engine.cluster.ask)
    staged, private = engine.shared / "input", folders.scratch / "reading"
    try:
        staged.remove()
        job = job_on_input(request, manifest, staged / token, private, progress)
        return _make(request, engine, manifest, job)
    finally:
        with suppress(OSError):  # the next command removes what a lost connection leaves
            staged.remove()


def _make(request: Request, engine: Engine, before: Manifest, job: Job) -> tuple[Contents, Plan]:
    """What the store held stays readable until the new contents are complete.

    An earlier command's unfinished work is kept until the new inputs have proved good.
    """
    engine, folders, root = engine.for_job(job), engine.folders, request.root
    plan = make_plan(needs := engine.needs(job), engine.machine(), engine.disks(job))
    plan, snapshots = with_snapshots(plan, job, engine.machine(), engine.disks(job))
    engine.progress(Notice(describe_plan(needs, plan, in_full=False) + snapshots))
    if before.work != engine.shared.url:
        folders.drop_temporary_files_at(before.work)
    unread = job.unread_stages()
    during = replace(before, pending=job.contents, work=engine.shared.url)
    during.write(root)

    def after_ingest() -> Contents:
        if job.source is None and (job.unread_stages() or needs_snapshots(job)):
            raise _InputNeededError
        contents = job.measured(engine.progress)
        if unread:
            request.require_unchanged_inputs()
        unread.clear()
        folders.sweep(during)
        return contents

    try:
        contents = engine.materialize(job, after_ingest)
    except InputError as error:
        if unread and not isinstance(error, DamagedStoreError):
            # What was read from a bad input is not trusted, and fixing it needs no --overwrite.
            engine.cluster.stop_tasks()
            before.write(root)
            engine.discard(job, unread, before)
        raise
    if request.template is not None:
        contents = with_drift(request.template.blueprint, contents, engine.progress)
    after = replace(during, current=contents, pending=None, cleaned=False)
    after.write(root)
    engine.drop_temporary_files()
    _tidy(folders, after)
    return contents, plan


def _tidy(folders: Folders, manifest: Manifest) -> None:
    """`work` is cleared last, so that the next command finishes this if it is interrupted."""
    folders.sweep(manifest)
    folders.drop_temporary_files_at(manifest.work)
    replace(manifest, work=None).write(folders.root)


def _is_done(request: Request, manifest: Manifest, current: Contents) -> bool:
    overwrite, pending = request.settings.overwrite, manifest.pending
    if current.request != request.described or (request.wants_histories and not current.events):
        return False
    if set(request.views(current)) - set(current.views):
        return False
    if pending is not None and (overwrite or pending.request == request.described):
        return False
    needed = current.paths if overwrite else manifest.kept_stages(current)
    return all(map(StoreFolder(request.root, current).is_finished, needed))
