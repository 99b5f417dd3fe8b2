"""Reads own files or objects through the streams that the stages see."""

import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from polyprep.core.events import Notice
from polyprep.core.files import Location
from polyprep.inputs.locate import locate
from polyprep.inputs.workspace import Workspace
from polyprep.settings.inputs import InputSettings


@contextmanager
def opened(nodes=None, memory=2**31, given=None, **options):
    """The source, and the workspace, whose `progress.events` has all that was reported.

    `given` has further fields of the workspace.
    """

    def progress(event):
        progress.events.append(event)

    progress.events = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        workspace = Workspace(
            Location.of(scratch / "shared"), scratch, memory, progress, **given or {}
        )
        yield locate(InputSettings(**options), nodes).open(workspace), workspace


def read(nodes=None, memory=2**31, given=None, **options):
    """Everything in the input. Edges, labels and splits are given by the nodes' ids.

    `types` and `relations` have every type's ids and every relation's edges. The other fields are
    those of the labelled type and of the first relation.
    """
    with opened(nodes, memory, given, **options) as (source, workspace):
        count, features, edges = source.nodes, source.target.features, source.relations[0].edges
        types = {
            own.name: _joined(own.ids, own.count, np.arange(own.count)) for own in source.types
        }
        ids = types[source.target.name]
        relations = {own.name: _pairs(own, types) for own in source.relations}
        weights = [batch.weights for batch in edges.batches(0, edges.count) if edges.weighted]
        streams = edges, features, source.labels, source.splits, source.ids
        rows = source.rows
        labelled = rows.count if rows else count
        names = np.arange(labelled) if rows else ids
        notices = [event for event in workspace.progress.events if isinstance(event, Notice)]
        return SimpleNamespace(
            source=source,
            types={name: own.tolist() for name, own in types.items()},
            relations=relations,
            ids=ids.tolist(),
            edges=next(iter(relations.values())),
            weights=[weight for batch in weights for weight in batch.tolist()],
            features=features
            and np.concatenate(list(features.batches(0, count, workspace.scratch))).tolist(),
            names=features and features.channel_names,
            labels=_labels(source.labels, labelled) if source.labels else None,
            info=source.labels.info if source.labels else None,
            splits=[names[part].tolist() for part in source.splits.read(0)]
            if source.splits
            else None,
            rows=rows and _rows(rows, types, workspace),
            events={own.name: _events(own.events, own, types) for own in source.relations},
            label_events=_events(source.relations[0].label_events, source.relations[0], types),
            split_count=source.splits.count if source.splits else 0,
            times=_joined(source.times, count, None),
            selected=ids[source.selection.read()].tolist() if source.selection else None,
            fingerprints=[stream and stream.fingerprint for stream in streams],
            notes="\n".join(source.notes),
            warnings="\n".join(notice.text for notice in notices if notice.warning),
        )


def _joined(stream, count, default):
    return np.concatenate(list(stream.batches(0, count))) if stream else default


def _pairs(relation, ids):
    return [
        pair
        for batch in relation.edges.batches(0, relation.edges.count)
        for pair in zip(
            ids[relation.source][batch.sources].tolist(),
            ids[relation.target][batch.targets].tolist(),
            strict=True,
        )
    ]


def _events(stream, relation, ids):
    """A frame of the ends' ids, the time and the columns."""
    if stream is None:
        return None
    sources, targets, times, values = zip(*stream.batches(0, stream.count), strict=True)
    columns = {
        "source": ids[relation.source][np.concatenate(sources)],
        "target": ids[relation.target][np.concatenate(targets)],
    } | ({"time": np.concatenate(times)} if stream.dated else {})
    return _frame(columns, stream.columns, np.concatenate(values))


def _rows(rows, ids, workspace):
    ends = zip(rows.ends.items(), rows.nodes().T, strict=True)
    columns = {name: ids[kind][nodes] for (name, kind), nodes in ends}
    columns |= {"time": rows.times()} if rows.time_name else {}
    if (own := rows.features) is None:
        return _frame(columns, (), np.empty((0, 0)))
    values = np.concatenate(list(own.batches(0, rows.count, workspace.scratch)))
    return _frame(columns, own.channel_names, values)


def _frame(columns, names, values):
    import pandas as pd

    return pd.DataFrame(columns | dict(zip(names, values.T, strict=True)))


def _labels(stream, count):
    codes, classes = np.concatenate(list(stream.batches(0, count))), stream.info.classes
    if classes:
        return [None if np.isnan(code) else classes[int(code)] for code in codes[:, 0]]
    return np.where(np.isnan(codes), None, codes).tolist()
