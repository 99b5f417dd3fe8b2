"""From a request to a job: reading what its input holds, and declaring the views on it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from polyprep.core.errors import InputError
from polyprep.core.events import Progress
from polyprep.core.files import Location
from polyprep.core.sizes import memory_budget
from polyprep.engine.ingest.nodes import KeptNodes, survey_nodes
from polyprep.engine.job import Job
from polyprep.engine.like.conforming import conform_time_unit
from polyprep.engine.request.describing import carry_over, check_source, describe
from polyprep.engine.request.event_tables import (
    EventTables,
    as_of,
    event_records,
    event_tables,
    time_unit,
)
from polyprep.engine.request.request import Request
from polyprep.engine.request.undated_pairs import refuse_rows_that_see_themselves
from polyprep.inputs.source import Source
from polyprep.inputs.workspace import Workspace
from polyprep.store.contents import Contents
from polyprep.store.events import is_of_labels
from polyprep.store.folder import StoreFolder
from polyprep.store.manifest import Manifest
from polyprep.views.operators.catalog import is_known, parse_view, with_views
from polyprep.views.rows.own import OWN


def job_on_store(request: Request, stored: Contents) -> Job:
    """The job that adds the request's views to contents that came from the same inputs."""
    contents = _with_views(request, stored, request.views(stored), [])
    return Job(StoreFolder(request.root, contents), recurrences=request.recurrences(stored))


def job_on_input(
    request: Request,
    manifest: Manifest,
    shared: Location,
    private: Location,
    progress: Progress,
    dry_run: bool = False,
) -> Job:
    """Opens the input. What must be converted goes to `shared`, by way of `private`."""
    memory, held = memory_budget(request.settings.memory), manifest.held
    histories = request.wants_histories or any(each.events for each in held)
    workspace = Workspace(shared, Path(private.url), memory, progress, dry_run, histories=histories)
    private.remove()
    workspace.scratch.mkdir(parents=True)
    try:
        return _job(request, workspace, held)
    finally:
        private.remove()


def _job(request: Request, workspace: Workspace, held: list[Contents]) -> Job:
    """The views that the store has `held` are kept, as far as the new graph allows."""
    source, events = _read(request, workspace)
    check_source(source)
    kept = survey_nodes(source, request.only_labeled)
    contents = _describe(request, source, events, kept)
    names = []
    if request.template is None:
        names = [name for each in held for name in _still_possible(each, contents)]
    else:
        request.template.require_labeled_rows(kept.labeled_left_out)
        contents = request.template.with_signals(contents)
    contents = _with_views(request, contents, names + request.views(contents), held)
    for each in held:
        contents = carry_over(contents, each)
    store, recurrences = StoreFolder(request.root, contents), request.recurrences(contents)
    return Job(store, source, events, request.only_labeled, kept.largest_split, recurrences)


def _read(request: Request, workspace: Workspace) -> tuple[Source, EventTables]:
    with_labels = request.settings.label_delay is not None
    if request.template is not None:
        return request.template.read(request.inputs, workspace, with_labels)
    source = request.inputs.open(workspace)
    if not (workspace.histories or with_labels or source.rows):
        return source, {}
    events = event_tables(source, with_labels)
    refuse_rows_that_see_themselves(source, events, request.settings.edge_columns is not None)
    if with_labels and not any(map(is_of_labels, events)):
        raise InputError(
            "--label-delay needs labels that have a time: give --labels a table with the "
            "--time-column."
        )
    return source, events


def _describe(request: Request, source: Source, events: EventTables, kept: KeptNodes) -> Contents:
    notes = request.choose_precision(sum(kind.count for kind in source.types))
    like = request.template
    unit = conform_time_unit(source, like.blueprint) if like else time_unit(source)
    has_dated_rows = source.rows is not None and source.rows.time_name is not None
    needs_a_time = not has_dated_rows and any(table.dated for table in events.values())
    return describe(
        replace(source, notes=(*source.notes, *notes)),
        kept,
        request.transform,
        request.settings.directed,
        events=event_records(events, source, request.settings.label_delay, unit),
        time_unit=unit,
        as_of=as_of(source) if needs_a_time else None,
        **request.choices,
    )


def _with_views(
    request: Request, contents: Contents, names: list[str], held: list[Contents]
) -> Contents:
    """A view keeps the choices that it was made with, unless its inputs have changed."""
    same = (each for each in held if each.request == contents.request)
    # An own view has no choices, and its fingerprint tells empty parameters from none.
    like = {n: view for each in same for n, view in each.views.items() if view.operator != OWN}
    like = request.template.blueprint.views if request.template else like
    return with_views(contents, names, request.recurrences(contents), like)


def _still_possible(old: Contents, new: Contents) -> Iterator[str]:
    """Views of a table of rows are kept only for the same inputs, which is when they are safe."""
    if (old.row_table or new.row_table) and old.request != new.request:
        return
    for name in old.views:
        with suppress(InputError):
            if is_known(old, name) and parse_view(new, name):
                yield name
