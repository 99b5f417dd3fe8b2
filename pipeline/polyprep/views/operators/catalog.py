"""The operators, and the views that they offer. A new one is a folder, and an entry here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice

from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError
from polyprep.settings.names import Processor
from polyprep.store.contents import STAGE_FOLDERS, Contents, stage_kind
from polyprep.store.records import HISTORY, LABELS, SPECTRAL, ViewRecord
from polyprep.views.history.operator import HistoryOperator
from polyprep.views.labels.far import FAR, FarOperator
from polyprep.views.labels.operator import LabelOperator
from polyprep.views.operators.operator import Operator, ViewSpec, split_end
from polyprep.views.paths.operator import PathOperator
from polyprep.views.paths.steps import MAX, MEAN
from polyprep.views.rows.own import OWN, OwnOperator
from polyprep.views.rows.snapshots import SNAPSHOT, SnapshotOperator
from polyprep.views.signals.catalog import SIGNALS, possible_signals
from polyprep.views.spectral.operator import SpectralOperator

# A name goes to the first that accepts it. On a table of rows, `features` is an own view.
OPERATORS: dict[str, type[Operator]] = {
    SNAPSHOT: SnapshotOperator,
    OWN: OwnOperator,
    SPECTRAL: SpectralOperator,
    MEAN: PathOperator,
    MAX: PathOperator,
    LABELS: LabelOperator,
    FAR: FarOperator,
    HISTORY: HistoryOperator,
}
_STAGE_ORDER = {kind: place for place, kind in enumerate(STAGE_FOLDERS)}


def offered_views(
    contents: Contents, kinds: list[str], length: int, everything: bool
) -> Iterator[str]:
    """What the operators offer for the signals of these kinds."""
    for signal in possible_signals(contents).values():
        if signal.kind.name in kinds:
            for operator in dict.fromkeys(OPERATORS.values()):
                yield from operator.offers(contents, signal, length, everything)


def parse_view(contents: Contents, name: str) -> tuple[type[Operator], ViewSpec]:
    """What a name means. Raises InputError if this graph can have no such view."""
    path, _, suffix = split_end(contents, name)[0].partition(":")
    (signal, *steps), signals = path.split("/"), possible_signals(contents)
    if signal not in signals:
        raise InputError(
            f"The view {name} needs the signal {signal}. There are {', '.join(signals)}."
        )
    spec = ViewSpec(name, signals[signal], tuple(steps), suffix)
    for operator in OPERATORS.values():
        if operator.accepts(contents, spec):
            return operator, spec
    some = islice(offered_views(contents, [spec.signal.kind.name], 2, True), 5)
    raise InputError(f"There is no view {name}. Write one like {', '.join(some)}.")


def with_views(
    contents: Contents,
    names: Iterable[str],
    recurrences: Mapping[str, Floats] = {},
    like: Mapping[str, ViewRecord] = {},
) -> Contents:
    """`contents` and these views, with the stages behind them.

    `recurrences` has given γ and √β by view. A view that `like` names keeps its parameters.
    """
    for name in names:
        if name not in contents.views:
            operator, spec = parse_view(contents, name)
            earlier = like[name].parameters if name in like else None
            spec = spec._replace(recurrence=recurrences.get(name), parameters=earlier)
            contents = operator.declare(contents, spec)
    # Stages are listed as they run: the graphs, the features, the nodes, and then the views.
    order = sorted(
        contents.paths, key=lambda stage: _STAGE_ORDER.get(stage_kind(stage), len(_STAGE_ORDER))
    )
    return replace(contents, paths={stage: contents.paths[stage] for stage in order})


def is_known(contents: Contents, name: str) -> bool:
    """Whether this release can make a view. One from a later release is left as it is."""
    view = contents.views[name]
    return view.operator in OPERATORS and contents.signals[view.signal].kind in SIGNALS


def operators_for(
    contents: Contents, names: Iterable[str], device: Processor = "cpu"
) -> list[Operator]:
    """An operator for each set of these views that can be made together."""
    together: dict[tuple[type[Operator], str, str], list[str]] = defaultdict(list)
    for name in names:
        if is_known(contents, name):
            view = contents.views[name]
            alike = str((contents.grids[view.stage], view.parameters))
            together[OPERATORS[view.operator], view.signal, alike].append(name)
    return [kind(contents, tuple(views), device) for (kind, *_), views in together.items()]
