"""The one way in which views are made: planned, run on a cluster, and repaired where damaged.

`precompute`, `--like`, views at other nodes and a seed's label views all come through here.
"""

import errno
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import psutil

from polyprep.core.errors import DamagedStoreError, InputError, PolyprepError
from polyprep.core.events import Notice, Progress, quiet
from polyprep.core.files import Location
from polyprep.core.machine import Machine
from polyprep.engine.execution.cluster import Cluster, open_cluster
from polyprep.engine.folders import Folders, keep_only
from polyprep.engine.job import Job
from polyprep.engine.plan import Disks, Needs, block_plan, make_plan
from polyprep.engine.snapshots import drop_damaged_snapshot, snapshot_jobs
from polyprep.settings.names import Device, Processor
from polyprep.settings.resources import LocalResources, Resources
from polyprep.store.contents import Contents
from polyprep.store.lease import WORK, hold
from polyprep.store.manifest import Manifest
from polyprep.store.markers import Markers
from polyprep.store.tasks import Phase
from polyprep.views.backends.registry import card_bytes
from polyprep.views.operators.operator import Site


@dataclass(frozen=True)
class Engine:
    cluster: Cluster
    folders: Folders
    resources: Resources
    progress: Progress
    wanted_device: Device = "auto"
    device: Processor | None = None  # None until `for_job` has chosen

    def for_job(self, job: Job) -> Self:
        """This engine, on the device that suits `job`."""
        if self.device is not None:
            return self
        machine, ask = self.cluster.machine(), self.cluster.ask
        device = job.choose_device(self.wanted_device, machine, self.progress, ask)
        return replace(self, device=device)

    @cached_property
    def shared(self) -> Location:
        """Where to put temporary files that one process writes and another reads."""
        folders = self.folders
        if not self.cluster.shares(folders.root / WORK):
            raise InputError(
                f"The workers cannot see {folders.root}. On a cluster, --store must be a folder "
                "that every machine has at the same path, or a URL such as s3://."
            )
        offered = self.resources.scheduler is None or self.resources.scratch is not None
        usable = offered and self.cluster.shares(folders.scratch)
        return folders.scratch if usable else folders.in_store

    def machine(self) -> Machine:
        """What each worker offers now."""
        machine = self.cluster.machine()
        if self.device != "cuda":
            return machine
        return replace(machine, device_bytes=card_bytes(self.cluster.ask))

    def needs(self, job: Job) -> Needs:
        """Views outside a store are made for `train` or `predict`, whose process holds a model."""
        shares_process = job.store.elsewhere and self.resources.scheduler is None
        resident = psutil.Process().memory_info().rss if shares_process else 0
        return replace(job.needs(self.device or "cpu"), resident_bytes=resident)

    def disks(self, job: Job) -> Disks:
        return self.folders.disks(None if job.store.elsewhere else job.store, self.shared)

    def materialize(self, job: Job, after_ingest: Callable[[], Contents] | None = None) -> Contents:
        """Copy what is missing of the job's input, and then make its missing views.

        `after_ingest` may refuse the copy. It gives the contents that are returned.
        """
        if self.device is None:
            return self.for_job(job).materialize(job, after_ingest)

        def attempt() -> Contents:
            if job.source is not None:
                self._ingest(job)
            contents = after_ingest() if after_ingest else job.contents
            for snapshot in snapshot_jobs(job):
                self._make_snapshot(snapshot)
            self._make_views(replace(job, store=replace(job.store)))  # with no arrays left open
            return contents

        markers = [job.store.markers(stage) for stage in job.own_stages]
        markers += [m for s in job.sorts(self.shared).values() for m in (s.spilled, s.merged)]
        return self._repairing(attempt, markers)

    def _ingest(self, job: Job) -> None:
        inflated = self.folders.scratch / "inflate"
        self.cluster.everywhere(Location.remove, inflated)
        plan = make_plan(self.needs(job), self.machine(), self.disks(job))
        stages = list(job.ingest_stages(self.shared, inflated, plan.sort))
        self.cluster.run(stages, plan.ingest_tasks, hands_on=True)

    def _make_snapshot(self, job: Job) -> None:
        """A store in the work folder, of which only the views are kept."""
        root = job.store.root
        engine = replace(self, folders=Folders(root, self.resources.scratch), device=None)
        contents = engine.materialize(job, lambda: job.measured(quiet))
        Manifest(current=contents, cleaned=True).write(root)
        for stage in contents.input_stages:
            job.store.markers(stage).folder.remove()
        engine.drop_temporary_files()

    def _make_views(self, job: Job) -> None:
        """Planned only now, since workers may have come or gone."""
        (self.shared / "sort").remove()
        if not job.store.elsewhere:
            kept = [view.fingerprint for view in job.contents.views.values()]
            self.cluster.everywhere(keep_only, self.folders.scratch / "blocks", kept)
        needs, machine = self.needs(job), self.machine()
        site = Site(
            store=job.store,
            scratch=self.folders.scratch,
            one_task=self.resources.scheduler is None,
            checkpoints=make_plan(needs, machine, self.disks(job)).checkpoints,
            checkpoint_seconds=self.resources.checkpoint_seconds,
            recurrences=job.recurrences,
            training=job.training,
            filters=job.filters,
        )
        by_tasks: dict[int, list[Iterator[Phase]]] = defaultdict(list)
        for operator in needs.work:
            plan = block_plan(needs, operator, machine)
            by_tasks[operator.tasks_at_once(plan)].append(operator.phases(site, plan))
        for at_once, stages in by_tasks.items():
            self.cluster.run(stages, at_once)

    def discard(self, job: Job, stages: list[str], manifest: Manifest) -> None:
        """Delete what `job` wrote of `stages`, leaving the store as `manifest` describes it."""
        folders = [self.folders.root / job.contents.paths[stage] for stage in stages]
        for folder in *folders, *(self.shared / "sort" / folder.name for folder in folders):
            folder.remove()
        if manifest.pending is None:
            self.drop_temporary_files()

    def drop_temporary_files(self) -> None:
        self.folders.in_store.remove()
        self.cluster.everywhere(Location.remove, self.folders.scratch)

    def _repairing(self, attempt: Callable[[], Contents], markers: Iterable[Markers]) -> Contents:
        seen: set[str | None] = {None}
        while True:
            try:
                return attempt()
            except DamagedStoreError as error:
                drop_damaged_snapshot(self.folders.in_store, error)
                if error.file in seen:
                    raise
                seen.add(error.file)
                self.progress(
                    Notice(f"{error.file} is damaged, and is being redone.", warning=True)
                )
                self.cluster.run([], 1)  # a marker that waits for its flush cannot be disowned
                for each in markers:
                    each.disown(str(error.file))
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                raise PolyprepError(
                    f"The disk is full, under {self.folders.root} or --scratch. Finished work is "
                    "kept: free some space and run the same command again."
                ) from error


@contextmanager
def engine_at(home: Location, resources: LocalResources, progress: Progress) -> Iterator[Engine]:
    """An engine for views that lie outside their store. It holds `home`, and works in it."""
    names = {setting.name for setting in fields(Resources)} & set(vars(resources))
    every = Resources(**{name: getattr(resources, name) for name in names})
    with hold(home) as lease, open_cluster(every, lease, progress) as cluster:
        device: Device = "cpu" if vars(resources).get("device") == "cpu" else "auto"
        yield Engine(cluster, Folders(home, every.scratch), every, progress, device)
