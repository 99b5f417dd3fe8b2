"""Which views the rows of a label table get. None of them may see past a row's time."""

from dataclasses import replace

from polyprep.core.errors import InputError
from polyprep.engine.request.view_choice import requested_views, signal_kinds
from polyprep.engine.snapshots import as_node_store
from polyprep.settings.precompute import PrecomputeSettings
from polyprep.store.contents import Contents
from polyprep.store.events import is_of_labels
from polyprep.store.folder import match_views
from polyprep.store.records import FEATURES, HISTORY, LABELS, ROW
from polyprep.views.history.signal import histories
from polyprep.views.rows.own import own_views
from polyprep.views.rows.snapshots import AT

_OF_ROWS = ROW, HISTORY, LABELS


def row_views(settings: PrecomputeSettings, contents: Contents) -> list[str]:
    """Rows with no times share one snapshot, of the whole graph, unless --snapshots is 0."""
    kinds = [kind for kind in signal_kinds(settings) if kind != "all"]
    snapshots = (
        int(not contents.has_dated_rows) if settings.snapshots is None else settings.snapshots
    )
    if LABELS in kinds and settings.label_delay is None:
        raise InputError(
            "Earlier labels enter a row's views only if --label-delay says how long a label takes "
            "to become known. Give it, such as --label-delay 30d, or leave labels out of --signals."
        )
    if not snapshots and (set(kinds) - {FEATURES, *_OF_ROWS} or settings.paths):
        raise InputError(
            "Degrees, sketches and paths need a whole graph, and a dated row may see only what "
            "came before it. Add --snapshots 4 or so, which takes them from earlier states of the "
            "graph, or leave out --signals and --paths."
        )
    own = own_views(contents).items()
    names = [name for name, kind in own if kind == ROW or not kinds or kind in kinds]
    names += [
        name
        for name, history in histories(contents).items()
        if not kinds or HISTORY in kinds or is_of_labels(history.table)
    ]
    if snapshots:
        names += _snapshot_views(settings, contents)
    if not names:
        raise InputError("--signals gives these rows no view. Leave it out, or add history to it.")
    return match_views(names, settings.views, "these rows")


def _snapshot_views(settings: PrecomputeSettings, contents: Contents) -> list[str]:
    """The default is the features, or where a type has none its degrees."""
    kinds, names = [kind for kind in signal_kinds(settings) if kind not in _OF_ROWS], []
    for end, node_type in contents.ends.items():
        has_features = contents.signal_name(FEATURES, node_type) in contents.signals
        of_nodes = replace(
            settings, signals=kinds or (FEATURES if has_features else "degree"), views=None
        )
        views = requested_views(of_nodes, as_node_store(contents, node_type))
        names += [f"{name}{AT}{end}" for name in views]
    return names
