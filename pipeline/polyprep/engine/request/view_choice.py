"""Which views the settings ask for: those of nodes, or those of a label table's rows."""

from dataclasses import replace
from itertools import islice

from polyprep.core.errors import InputError
from polyprep.core.limits import MAX_VIEWS
from polyprep.settings.inputs import listed
from polyprep.settings.precompute import PrecomputeSettings
from polyprep.store.contents import Contents
from polyprep.store.events import is_of_labels
from polyprep.store.folder import match_views
from polyprep.store.records import FEATURES, HISTORY, LABELS, ROW
from polyprep.views.history.signal import histories
from polyprep.views.operators.catalog import offered_views, parse_view
from polyprep.views.operators.operator import AT
from polyprep.views.rows.own import own_views
from polyprep.views.rows.snapshots import as_node_store
from polyprep.views.signals.catalog import SIGNALS, possible_signals
from polyprep.views.signals.degree import DEGREE

_DEFAULT_LENGTH = 2
_OF_ROWS = ROW, HISTORY, LABELS  # the signals that need no snapshot
_MOST_CANDIDATES = 100_000  # that --views can choose from


def signal_kinds(settings: PrecomputeSettings) -> list[str]:
    """The kinds that --signals names, or just `all`."""
    names = [name.lower() for name in listed(settings.signals)]
    for name in set(names) - {*SIGNALS, "all"}:
        raise InputError(f"--signals takes {', '.join(SIGNALS)} or all, not {name!r}.")
    return ["all"] if "all" in names else [name for name in SIGNALS if name in names]


def node_views(settings: PrecomputeSettings, contents: Contents) -> list[str]:
    kinds, patterns = signal_kinds(settings), listed(settings.views)
    possible = {signal.kind.name for signal in possible_signals(contents).values()}
    for name in set(kinds) - possible - {"all"}:
        needed = f"--{name}" if name in (FEATURES, LABELS) else "other inputs"
        raise InputError(f"--signals {name} needs {needed}: this graph has no such signal.")
    has_features = SIGNALS[FEATURES].exists(contents, contents.target)
    length = settings.paths
    if length is None:
        is_simple = contents.is_plain and has_features and set(kinds) <= {FEATURES} and not patterns
        length = 0 if is_simple else _DEFAULT_LENGTH
    everything = kinds == ["all"] or (not kinds and bool(patterns))
    if everything or not kinds:
        kinds = list(SIGNALS) if everything else _default_kinds(contents)
    names = list(islice(offered_views(contents, kinds, length, everything), _MOST_CANDIDATES))
    if len(names) == _MOST_CANDIDATES and any("*" in pattern for pattern in patterns):
        raise _too_many_views(len(names), length)
    if patterns:
        named = [pattern for pattern in patterns if not set(pattern) & set("*?[")]
        for name in named:
            parse_view(contents, name)
        names = match_views(dict.fromkeys(names + named), patterns, "this graph")
    if len(names) > MAX_VIEWS:
        raise _too_many_views(len(names), length)
    if not names:
        raise InputError(
            f"--signals {','.join(kinds)} gives no view with --paths {length}: these signals have "
            "to travel to the labelled nodes. Raise --paths."
        )
    return names


def row_views(settings: PrecomputeSettings, contents: Contents) -> list[str]:
    """None of them may see past a row's time.

    Rows with no times share one snapshot, of the whole graph, unless --snapshots is 0.
    """
    kinds = [kind for kind in signal_kinds(settings) if kind != "all"]
    snapshots = not contents.has_dated_rows if settings.snapshots is None else settings.snapshots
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
    with_features = not kinds or FEATURES in kinds
    names = [name for name, (_, end) in own_views(contents).items() if end is None or with_features]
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
            settings, signals=kinds or (FEATURES if has_features else DEGREE), views=None
        )
        views = node_views(of_nodes, as_node_store(contents, node_type))
        names += [f"{name}{AT}{end}" for name in views]
    return names


def _default_kinds(contents: Contents) -> list[str]:
    """Rows that share a value have little in common but their labels, so links need those."""
    if not SIGNALS[FEATURES].exists(contents, contents.target):
        return list(SIGNALS)
    has_links = any(relation.is_link for relation in contents.relations.values())
    return [FEATURES, DEGREE, LABELS] if has_links else [FEATURES]


def _too_many_views(count: int, length: int) -> InputError:
    at_least = "at least " if count == _MOST_CANDIDATES else ""
    return InputError(
        f"--paths {length} asks for {at_least}{count:,} views of this graph, and the limit is "
        f"{MAX_VIEWS}. Lower --paths, give fewer --signals, or name the paths with --views."
    )
