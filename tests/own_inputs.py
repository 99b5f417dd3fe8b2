"""Reads own files or objects through the streams that the stages see."""

import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from polyprep.core.events import Notice
from polyprep.core.files import Location
from polyprep.inputs.locate import locate
from polyprep.inputs.streams import Workspace
from polyprep.settings.inputs import InputSettings


@contextmanager
def opened(nodes=None, memory=2**31, **options):
    """The source, and the workspace, whose `progress.events` has all that was reported."""

    def progress(event):
        progress.events.append(event)

    progress.events = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        workspace = Workspace(Location.of(scratch / "shared"), scratch, memory, progress)
        yield locate(InputSettings(**options), nodes).open(workspace), workspace


def read(nodes=None, memory=2**31, **options):
    """Everything in the input. Edges, labels and splits are given by the nodes' ids.

    `types` and `relations` have every type's ids and every relation's edges. The other fields are
    those of the labelled type and of the first relation.
    """
    with opened(nodes, memory, **options) as (source, workspace):
        count, features, edges = source.nodes, source.target.features, source.relations[0].edges
        types = {
            own.name: _joined(own.ids, own.count, np.arange(own.count)) for own in source.types
        }
        ids = types[source.target.name]
        relations = {own.name: _pairs(own, types) for own in source.relations}
        weights = [batch.weights for batch in edges.batches(0, edges.count) if edges.weighted]
        streams = edges, features, source.labels, source.splits, source.ids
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
            labels=_labels(source.labels, count) if source.labels else None,
            info=source.labels.info if source.labels else None,
            splits=[ids[part].tolist() for part in source.splits.read(0)]
            if source.splits
            else None,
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


def _labels(stream, count):
    codes, classes = np.concatenate(list(stream.batches(0, count))), stream.info.classes
    if classes:
        return [None if np.isnan(code) else classes[int(code)] for code in codes[:, 0]]
    return np.where(np.isnan(codes), None, codes).tolist()
