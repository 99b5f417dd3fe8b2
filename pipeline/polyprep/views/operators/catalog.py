"""The operators, by the name that a store records. A new one is a folder, and an entry here."""

from collections import defaultdict
from collections.abc import Iterable

from polyprep.settings.names import Processor
from polyprep.store.contents import Contents
from polyprep.store.records import HISTORY, LABELS, SPECTRAL
from polyprep.views.history.operator import HistoryOperator
from polyprep.views.labels.far import FAR, FarOperator
from polyprep.views.labels.operator import LabelOperator
from polyprep.views.operators.operator import Operator
from polyprep.views.paths.operator import PathOperator
from polyprep.views.paths.steps import MAX, MEAN
from polyprep.views.rows.own import OWN, OwnOperator
from polyprep.views.rows.snapshots import SNAPSHOT, SnapshotOperator
from polyprep.views.signals.catalog import SIGNALS
from polyprep.views.spectral.operator import SpectralOperator

OPERATORS: dict[str, type[Operator]] = {
    OWN: OwnOperator,  # first, since on a table of rows it takes the name `features`
    SPECTRAL: SpectralOperator,
    MEAN: PathOperator,
    MAX: PathOperator,
    LABELS: LabelOperator,
    FAR: FarOperator,
    HISTORY: HistoryOperator,
    SNAPSHOT: SnapshotOperator,
}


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
