"""From an opened input to a store's contents, as yet without views."""

from dataclasses import asdict, replace
from typing import Any, TypeVar

import numpy as np

from polyprep.core.errors import InputError
from polyprep.core.files import fingerprint
from polyprep.core.limits import check_limits
from polyprep.engine.ingest.nodes import KeptNodes, source_has_times
from polyprep.inputs.named.generator import GeneratedFeatures
from polyprep.inputs.source import Source
from polyprep.inputs.streams import FeatureStream, RowTable
from polyprep.inputs.transforms import ROW_WISE
from polyprep.store.contents import NODES, Contents
from polyprep.store.grids import nodes_grid
from polyprep.store.records import (
    FEATURES,
    ROW,
    ManifestRecord,
    NodeTypeRecord,
    RelationRecord,
    RowTableRecord,
    SignalRecord,
)
from polyprep.views.operators.catalog import is_known

Kind = TypeVar("Kind", bound=ManifestRecord)


def check_source(source: Source) -> None:
    nodes = sum(kind.count for kind in source.types)
    for kind in source.types:
        name = kind.features.name if kind.features else f"The node type {kind.name}"
        check_limits(
            name, nodes=kind.count, channels=kind.features.channels if kind.features else 0
        )
        if not kind.count or (kind.features is not None and not kind.features.channels):
            raise InputError(f"{name} holds no {'features' if kind.features else 'nodes'}.")
    check_limits("The graph", nodes=nodes)
    for relation in source.relations:
        check_limits(relation.edges.name, edges=relation.edges.count)


def describe(
    source: Source, kept: KeptNodes, transform: str, directed: bool, **settings: Any
) -> Contents:
    """`settings` are the fields of `Contents` that the request decides."""
    firsts = np.cumsum([0, *(kind.count for kind in source.types)]).tolist()
    rows = source.rows
    contents = Contents(
        notes=list(source.notes),
        target=source.target.name,
        node_types={
            kind.name: NodeTypeRecord(
                nodes=kind.count,
                first=first,
                has_ids=kind.ids is not None,
                fingerprint=fingerprint(kind.count, kind.ids and kind.ids.fingerprint),
            )
            for kind, first in zip(source.types, firsts, strict=False)
        },
        relations={
            each.name: RelationRecord(
                source=each.source,
                target=each.target,
                directed=directed or bool(rows) or each.directed or each.source != each.target,
                weighted=each.edges.weighted,
                edges=each.edges.count,
                fingerprint=each.edges.fingerprint,
                is_link=each.is_link,
            )
            for each in source.relations
        },
        signals={},
        views={},
        paths={},
        units={},
        grids={},
        entries={},
        rows=kept.rows,
        kept=kept.fingerprint,
        label_info=source.labels.info if source.labels else None,
        splits=source.splits.count if source.splits else 0,
        has_times=source_has_times(source),
        row_table=None if rows is None else _row_table(rows),
        until=source.until,
        inferred=source.inferred,
        **settings,
    )
    for kind in source.types:
        if kind.features is not None:
            contents = contents.with_signal(
                _features(contents, kind.name, kind.features, transform)
            )
    if rows is not None and rows.features is not None:
        exact = replace(contents, precision="single")
        record = _features(exact, contents.target, rows.features, "none")
        contents = contents.with_signal(replace(record, kind=ROW))
    return _with_node_stages(contents, source)


def carry_over(new: Contents, old: Contents) -> Contents:
    """`new`, with what `old` recorded of the stages that they share, and what it did not know."""
    shared = [stage for stage, path in new.paths.items() if old.paths.get(stage) == path]
    new = replace(
        new,
        unknown=old.unknown,
        node_types=_with_unknown_keys(new.node_types, old.node_types),
        relations=_with_unknown_keys(new.relations, old.relations),
        signals=_with_unknown_keys(new.signals, old.signals),
        views=_with_unknown_keys(new.views, old.views),
        grids=new.grids | {stage: old.grids[stage] for stage in shared},
        units=new.units | {stage: old.units[stage] for stage in shared},
    )
    if new.request != old.request:
        return new
    # A later release's views still hold, since nothing that they depend on has changed.
    later = {name: view for name, view in old.views.items() if not is_known(old, name)}
    only_old = [stage for stage in old.paths if stage not in new.paths] if later else []
    return replace(
        new,
        views=new.views | later,
        signals=new.signals | {view.signal: old.signals[view.signal] for view in later.values()},
        paths=new.paths | {stage: old.paths[stage] for stage in only_old},
        grids=new.grids | {stage: old.grids[stage] for stage in only_old},
        units=new.units | {stage: old.units[stage] for stage in only_old},
    )


def _with_unknown_keys(new: dict[str, Kind], old: dict[str, Kind]) -> dict[str, Kind]:
    return {k: replace(v, unknown=old[k].unknown) if k in old else v for k, v in new.items()}


def _row_table(rows: RowTable) -> RowTableRecord:
    return RowTableRecord(ends=rows.ends, count=rows.count, time_name=rows.time_name)


def _features(
    contents: Contents, node_type: str, stream: FeatureStream, transform: str
) -> SignalRecord:
    is_generated = isinstance(stream, GeneratedFeatures) and transform == "none"
    dtype = "float32" if transform in ROW_WISE and stream.dtype == "float16" else stream.dtype
    packed = contents.precision == "half" and dtype != "float16" and not is_generated
    # The later parts count only where they apply, so that existing stages keep their names.
    state = [stream.fingerprint, None if is_generated else dtype, transform == "row-normalize"]
    if packed or transform == "log" or node_type != contents.target:
        state += [packed, transform == "log", node_type]
    return SignalRecord(
        kind=FEATURES,
        node_type=node_type,
        channels=stream.channels,
        channel_names=None if stream.channel_names is None else list(stream.channel_names),
        fingerprint=fingerprint(*state),
        transform=transform,
        dtype=dtype,
        packed=packed,
        generated=stream.name if is_generated else None,
        encoding=stream.encoding,
    )


def _with_node_stages(contents: Contents, source: Source) -> Contents:
    parts = [part and part.fingerprint for part in (source.labels, source.splits, source.ids)]
    parts += [source.times.fingerprint] if source.times else []
    parts += [source.rows.fingerprint] if source.rows else []
    state = fingerprint(
        source.nodes, contents.kept, parts, source.labels and asdict(source.labels.info)
    )
    columns = len(source.labels.info.columns) if source.labels else 1
    contents = contents.with_stage(
        NODES, state, nodes_grid(source.nodes, contents.rows, columns), 1
    )
    for name, kind in contents.node_types.items():
        if kind.has_ids and name != contents.target:
            state, grid = fingerprint(name, kind.fingerprint), nodes_grid(kind.nodes, kind.nodes, 1)
            contents = contents.with_stage(contents.stage_for(NODES, name), state, grid, 1)
    return contents
