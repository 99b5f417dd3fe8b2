"""What a store's copy of its input shows: the graphs' sizes and the features' statistics."""

from dataclasses import replace

from polyprep.core.events import Notice, Progress
from polyprep.engine.ingest.column_checks import off_centre_warning, refuse_vanishing_columns
from polyprep.engine.stage_list import copied_features, matrices
from polyprep.store.contents import Contents
from polyprep.store.stages import StoredStages


def measured(stages: StoredStages, progress: Progress) -> Contents:
    """The contents with their graphs' sizes and their features' checked statistics."""
    contents, signals = stages.contents, dict(stages.contents.signals)
    for stage, signal in copied_features(contents).items():
        if signal.generated is None:
            statistics = stages.markers(stage).open("statistics").read()
            if contents.row_table is None:  # the rows' own columns are not multiplied
                refuse_vanishing_columns(signal, statistics)
                if warning := off_centre_warning(signal, statistics):
                    progress(Notice(warning, warning=True))
            name = contents.signal_name(signal.kind, signal.node_type)
            signals[name] = replace(signal, statistics=statistics.tolist())
    entries = {s: stages.markers(s).open("neighbors").shape[0] for s in matrices(contents)}
    return replace(contents, signals=signals, entries=entries)
