"""Runs a job's stages on a cluster, and redoes any unit that turns out to be damaged."""

import errno
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from polyprep.core.errors import DamagedStoreError, InputError, PolyprepError
from polyprep.core.events import Notice, Progress
from polyprep.core.files import Location
from polyprep.core.machine import Machine
from polyprep.engine.execution.cluster import Cluster
from polyprep.engine.folders import Folders, keep_only
from polyprep.engine.ingest.column_checks import off_centre_warning, refuse_vanishing_columns
from polyprep.engine.plan import Needs, Plan, block_plan, make_plan
from polyprep.engine.request import Job
from polyprep.engine.stage_list import copied_features, ingest_stages, job_needs, matrices, sorts
from polyprep.inputs.transforms import Floats
from polyprep.settings.names import Processor
from polyprep.settings.resources import Resources
from polyprep.store.contents import Contents
from polyprep.store.lease import WORK
from polyprep.store.manifest import Manifest
from polyprep.store.markers import Markers
from polyprep.store.stages import StoredStages
from polyprep.views.backends.registry import require_device
from polyprep.views.operators.work import Site


class InputNeededError(Exception):
    """A copied input turned out to be damaged, in a job that had not opened the input."""


@dataclass(frozen=True)
class Engine:
    cluster: Cluster
    folders: Folders
    resources: Resources
    progress: Progress
    device: Processor = "cpu"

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
        if self.device == "cpu":
            return machine
        return replace(machine, device_bytes=min(self.cluster.ask(require_device, self.device)))

    def plan(self, needs: Needs, counted: Contents | None) -> Plan:
        """What the store already holds of `counted` is part of the job, and so counts as free."""
        return make_plan(needs, self.machine(), self.folders.disks(counted, self.shared))

    def run(self, job: Job, needs: Needs, after_ingest: Callable[[Contents], None]) -> Contents:
        """Finish the job, and return its contents with what was measured on the way."""
        contents, scratch = job.contents, self.folders.scratch
        stages = StoredStages(self.folders.root, contents)

        def attempt() -> Contents:
            if job.source is not None:
                self.cluster.everywhere(Location.remove, scratch / "inflate")
                ingest = list(ingest_stages(job, stages, self.shared, scratch / "inflate"))
                self.cluster.run(ingest, self.plan(needs, contents).ingest_tasks)
            elif not all(map(stages.is_finished, contents.copied_stages)):
                raise InputNeededError
            measured = self._measured(stages)
            after_ingest(measured)
            (self.shared / "sort").remove()
            kept = [view.fingerprint for view in contents.views.values()]
            self.cluster.everywhere(keep_only, scratch / "blocks", kept)
            fresh = StoredStages(stages.root, contents)
            self.make_views(job_needs(job, fresh, self.device), fresh, job.recurrences, contents)
            return measured

        markers = [stages.markers(stage) for stage in contents.paths]
        markers += [
            m for sort in sorts(job, self.shared).values() for m in (sort.spilled, sort.merged)
        ]
        return self._repairing(attempt, markers)

    def make_views(
        self,
        needs: Needs,
        stages: StoredStages,
        recurrences: dict[str, Floats],
        counted: Contents | None,
    ) -> None:
        """Planned only now, since workers may have come or gone."""
        machine, checkpoints = self.machine(), self.plan(needs, counted).checkpoints
        site = Site(
            stages=stages,
            scratch=self.folders.scratch,
            one_task=self.resources.scheduler is None,
            checkpoint_seconds=self.resources.checkpoint_seconds,
            recurrences=recurrences,
        )
        plans = [(work, block_plan(needs, work, machine)) for work in needs.work]
        self.cluster.run([work.stage(site, plan, checkpoints) for work, plan in plans], at_once=1)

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

    def _measured(self, stages: StoredStages) -> Contents:
        """The contents with their graphs' sizes and their features' checked statistics."""
        contents, signals = stages.contents, dict(stages.contents.signals)
        for stage, signal in copied_features(contents).items():
            if signal.generated is None:
                statistics = stages.markers(stage).open("statistics").read()
                refuse_vanishing_columns(signal, statistics)
                if warning := off_centre_warning(signal, statistics):
                    self.progress(Notice(warning, warning=True))
                name = contents.signal_name(signal.kind, signal.node_type)
                signals[name] = replace(signal, statistics=statistics.tolist())
        entries = {s: stages.markers(s).open("neighbors").shape[0] for s in matrices(contents)}
        return replace(contents, signals=signals, entries=entries)

    def _repairing(self, attempt: Callable[[], Contents], markers: Iterable[Markers]) -> Contents:
        seen: set[str | None] = {None}
        while True:
            try:
                return attempt()
            except DamagedStoreError as error:
                if error.file in seen:
                    raise
                seen.add(error.file)
                self.progress(
                    Notice(f"{error.file} is damaged, and is being redone.", warning=True)
                )
                for each in markers:
                    each.disown(str(error.file))
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                raise PolyprepError(
                    f"The disk is full, under {self.folders.root} or --scratch. Finished work is "
                    "kept: free some space and run the same command again."
                ) from error
