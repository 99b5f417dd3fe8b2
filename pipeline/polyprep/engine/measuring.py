"""What a store's copy of its input shows: the graphs' sizes and the features' statistics."""

from dataclasses import replace

from polyprep.core.events import Progress
from polyprep.engine.ingest.column_checks import checked_statistics
from polyprep.engine.stage_list import copied_features, matrices
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder


def measured(stages: StoreFolder, progress: Progress) -> Contents:
    """The contents with their graphs' sizes and their features' checked statistics."""
    contents, signals = stages.contents, dict(stages.contents.signals)
    for stage, signal in copied_features(contents).items():
        if signal.generated is None:
            statistics = checked_statistics(stages, stage, signal, progress)
            name = contents.signal_name(signal.kind, signal.node_type)
            signals[name] = replace(signal, statistics=statistics.tolist())
    entries = {s: stages.markers(s).open("neighbors").shape[0] for s in matrices(contents)}
    return replace(contents, signals=signals, entries=entries)
