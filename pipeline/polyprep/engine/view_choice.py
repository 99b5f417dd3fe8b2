"""Which views a request asks for, what their names mean, and adding them to a store's contents."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice

from polyprep.core.errors import InputError
from polyprep.core.limits import MAX_PATH_LENGTH, MAX_VIEWS
from polyprep.inputs.transforms import Floats
from polyprep.settings.inputs import listed
from polyprep.settings.precompute import PrecomputeSettings
from polyprep.store.contents import FEATURES, SPECTRAL, STAGE_FOLDERS, Contents, stage_kind
from polyprep.store.reader import match_views
from polyprep.views.operators.catalog import OPERATORS
from polyprep.views.operators.paths import MAX
from polyprep.views.operators.work import ViewSpec
from polyprep.views.signals.catalog import SIGNALS
from polyprep.views.signals.signal import SignalKind

_DEFAULT_LENGTH = 2
_STAGE_ORDER = {kind: place for place, kind in enumerate(STAGE_FOLDERS)}
_MOST_CANDIDATES = 100_000  # that --views can choose from
_MAXIMUM_CHANNELS = 256  # wider features are mostly words, whose maximum says little


def signal_kinds(settings: PrecomputeSettings) -> list[str]:
    """The kinds that --signals names, or just `all`."""
    names = [name.lower() for name in listed(settings.signals)]
    for name in set(names) - {*SIGNALS, "all"}:
        raise InputError(f"--signals takes {', '.join(SIGNALS)} or all, not {name!r}.")
    return ["all"] if "all" in names else [name for name in SIGNALS if name in names]


def requested_views(settings: PrecomputeSettings, contents: Contents) -> list[str]:
    kinds, patterns = signal_kinds(settings), listed(settings.views)
    for name in set(kinds) - {"all"} - {kind.name for kind, _ in _signals(contents).values()}:
        raise InputError(f"--signals {name} needs --{name}, and this graph has none.")
    has_features = SIGNALS[FEATURES].exists(contents, contents.target)
    length = settings.paths
    if length is None:
        is_simple = contents.is_plain and has_features and not kinds and not patterns
        length = 0 if is_simple else _DEFAULT_LENGTH
    everything = kinds == ["all"] or (not kinds and bool(patterns))
    if everything or not kinds:
        kinds = [FEATURES] if has_features and not everything else list(SIGNALS)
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
    path, is_maximum = name.removesuffix(f":{MAX}"), name.endswith(f":{MAX}")
    (signal, *steps), signals = path.split("/"), _signals(contents)
    if signal not in signals:
        raise InputError(
            f"The view {name} needs the signal {signal}. There are {', '.join(signals)}."
        )
    kind, at = signals[signal]
    for step in steps:
        onward = [each.name for each in contents.steps.values() if each.sender == at]
        if step not in onward:
            raise InputError(
                f"The view {name} cannot take the step {step!r} there. It can take "
                f"{', '.join(onward) or 'none'}. Steps with ~ need --directed."
            )
        at = contents.steps[step].receiver
    operator = kind.along_paths if steps else kind.alone
    if is_maximum:
        operator = MAX if steps and kind.open is not None else None
    if operator is None or len(steps) > MAX_PATH_LENGTH:
        raise InputError(
            f"There is no view {name}. Write one like {signal}/{next(iter(contents.steps))}."
        )
    if at != contents.target and operator != SPECTRAL:
        raise InputError(f"The view {name} ends at {at}, and must end at {contents.target}.")
    return ViewSpec(signal, tuple(steps), operator)


def with_views(contents: Contents, names: Iterable[str], given: Mapping[str, Floats]) -> Contents:
    """`contents` and these views, with the stages behind them. `given` has γ and √β by view."""
    for name in names:
        if name not in contents.views:
            spec = parse_view(contents, name)._replace(recurrence=given.get(name))
            kind, node_type = _signals(contents)[spec.signal]
            contents = OPERATORS[spec.operator].declare(
                kind.declare(contents, node_type), name, spec
            )
    # Stages are listed as they run: the graphs, the features, the nodes, and then the views.
    order = sorted(
        contents.paths, key=lambda stage: _STAGE_ORDER.get(stage_kind(stage), len(_STAGE_ORDER))
    )
    return replace(contents, paths={stage: contents.paths[stage] for stage in order})


def _signals(contents: Contents) -> dict[str, tuple[SignalKind, str]]:
    """Every signal that this graph can have, with its kind and its node type."""
    return {
        contents.signal_name(kind.name, node_type): (kind, node_type)
        for kind in SIGNALS.values()
        for node_type in contents.node_types
        if kind.exists(contents, node_type)
    }


def _candidates(contents: Contents, kinds: list[str], length: int, maxima: bool) -> Iterator[str]:
    """For each signal its view of no steps, then its paths to the target, the shortest first."""
    reach = [{contents.target}]  # the types from which the target is exactly so many steps away
    for _ in range(length):
        reach.append(
            {step.sender for step in contents.steps.values() if step.receiver in reach[-1]}
        )

    def walks(name: str, at: str, left: int) -> Iterator[str]:
        if not left:
            yield name
            return
        for step in contents.steps.values():
            if step.sender == at and step.receiver in reach[left - 1]:
                yield from walks(f"{name}/{step.name}", step.receiver, left - 1)

    for signal, (kind, start) in _signals(contents).items():
        if kind.name not in kinds:
            continue
        if kind.alone == SPECTRAL or (kind.alone and start == contents.target):
            yield signal
        for steps in range(1, length + 1):
            yield from walks(signal, start, steps)
        if maxima and length and kind.has_maximum:
            is_narrow = contents.signals[signal].channels <= _MAXIMUM_CHANNELS
            yield from (f"{name}:{MAX}" for name in walks(signal, start, 1) if is_narrow)


def _explosion(count: int, length: int) -> InputError:
    at_least = "at least " if count == _MOST_CANDIDATES else ""
    return InputError(
        f"--paths {length} asks for {at_least}{count:,} views of this graph, and the limit is "
        f"{MAX_VIEWS}. Lower --paths, give fewer --signals, or name the paths with --views."
    )
