"""Which views a request asks for, what their names mean, and adding them to a store's contents."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice

from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError
from polyprep.core.limits import MAX_VIEWS
from polyprep.settings.inputs import listed
from polyprep.settings.precompute import PrecomputeSettings
from polyprep.store.contents import STAGE_FOLDERS, Contents, stage_kind
from polyprep.store.folder import match_views
from polyprep.store.records import FEATURES, LABELS, ViewRecord
from polyprep.views.operators.catalog import OPERATORS
from polyprep.views.operators.operator import ViewSpec
from polyprep.views.signals.catalog import SIGNALS
from polyprep.views.signals.degree import DEGREE
from polyprep.views.signals.signal import SignalAt

_DEFAULT_LENGTH = 2
_STAGE_ORDER = {kind: place for place, kind in enumerate(STAGE_FOLDERS)}
_MOST_CANDIDATES = 100_000  # that --views can choose from


def signal_kinds(settings: PrecomputeSettings) -> list[str]:
    """The kinds that --signals names, or just `all`."""
    names = [name.lower() for name in listed(settings.signals)]
    for name in set(names) - {*SIGNALS, "all"}:
        raise InputError(f"--signals takes {', '.join(SIGNALS)} or all, not {name!r}.")
    return ["all"] if "all" in names else [name for name in SIGNALS if name in names]


def requested_views(settings: PrecomputeSettings, contents: Contents) -> list[str]:
    kinds, patterns = signal_kinds(settings), listed(settings.views)
    for name in set(kinds) - {"all"} - {each.kind.name for each in _signals(contents).values()}:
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
    names = list(islice(_candidates(contents, kinds, length, everything), _MOST_CANDIDATES))
    if len(names) == _MOST_CANDIDATES and any("*" in pattern for pattern in patterns):
        raise _explosion(len(names), length)
    if patterns:
        named = [pattern for pattern in patterns if not set(pattern) & set("*?[")]
        for name in named:
            parse_view(contents, name)
        names = match_views(dict.fromkeys(names + named), patterns, "this graph")
    if len(names) > MAX_VIEWS:
        raise _explosion(len(names), length)
    if not names:
        raise InputError(
            f"--signals {','.join(kinds)} gives no view with --paths {length}: these signals have "
            "to travel to the labelled nodes. Raise --paths."
        )
    return names


def parse_view(contents: Contents, name: str) -> ViewSpec:
    """What a name means. Raises InputError if this graph can have no such view."""
    path, _, suffix = name.partition(":")
    (signal, *steps), signals = path.split("/"), _signals(contents)
    if signal not in signals:
        raise InputError(
            f"The view {name} needs the signal {signal}. There are {', '.join(signals)}."
        )
    for operator in OPERATORS.values():
        if (spec := operator.parse(contents, signals[signal], tuple(steps), suffix)) is not None:
            return spec
    some = islice(_candidates(contents, [signals[signal].kind.name], _DEFAULT_LENGTH, True), 5)
    raise InputError(f"There is no view {name}. Write one like {', '.join(some)}.")


def with_views(
    contents: Contents,
    names: Iterable[str],
    given: Mapping[str, Floats],
    like: Mapping[str, ViewRecord] | None = None,
) -> Contents:
    """`contents` and these views, with the stages behind them.

    `given` has γ and √β by view. A view that `like` names keeps that record's parameters.
    """
    for name in names:
        if name not in contents.views:
            earlier = like[name].parameters if like and name in like else None
            spec = parse_view(contents, name)
            spec = spec._replace(recurrence=given.get(name), parameters=earlier)
            _, kind, node_type = _signals(contents)[spec.signal]
            contents = kind.declare(contents, node_type)
            contents = OPERATORS[spec.operator].declare(contents, name, spec)
    # Stages are listed as they run: the graphs, the features, the nodes, and then the views.
    order = sorted(
        contents.paths, key=lambda stage: _STAGE_ORDER.get(stage_kind(stage), len(_STAGE_ORDER))
    )
    return replace(contents, paths={stage: contents.paths[stage] for stage in order})


def _default_kinds(contents: Contents) -> list[str]:
    """Rows that share a value have little in common but their labels, so links need those."""
    if not SIGNALS[FEATURES].exists(contents, contents.target):
        return list(SIGNALS)
    has_links = any(relation.is_link for relation in contents.relations.values())
    return [FEATURES, DEGREE, LABELS] if has_links else [FEATURES]


def _signals(contents: Contents) -> dict[str, SignalAt]:
    """Every signal that this graph can have, by name."""
    found = (
        SignalAt(contents.signal_name(kind.name, node_type), kind, node_type)
        for kind in SIGNALS.values()
        for node_type in contents.node_types
        if kind.exists(contents, node_type)
    )
    return {signal.name: signal for signal in found}


def _candidates(
    contents: Contents, kinds: list[str], length: int, everything: bool
) -> Iterator[str]:
    """What the operators offer for the signals of these kinds."""
    for signal in _signals(contents).values():
        for operator in dict.fromkeys(OPERATORS.values()) if signal.kind.name in kinds else ():
            yield from operator.offers(contents, signal, length, everything)


def _explosion(count: int, length: int) -> InputError:
    at_least = "at least " if count == _MOST_CANDIDATES else ""
    return InputError(
        f"--paths {length} asks for {at_least}{count:,} views of this graph, and the limit is "
        f"{MAX_VIEWS}. Lower --paths, give fewer --signals, or name the paths with --views."
    )
