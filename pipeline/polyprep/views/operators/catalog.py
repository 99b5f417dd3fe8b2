"""The operators, by name. A new one is a module in this folder, and an entry here."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from polyprep.settings.names import Processor
from polyprep.store.contents import LABELS, SPECTRAL, Contents
from polyprep.views.operators.labels import LabelWork
from polyprep.views.operators.paths import MAX, MEAN, PathWork
from polyprep.views.operators.spectral import SpectralWork
from polyprep.views.operators.work import Work
from polyprep.views.signals.catalog import SIGNALS

OPERATORS: dict[str, type[Work]] = {
    SPECTRAL: SpectralWork,
    MEAN: PathWork,
    MAX: PathWork,
    LABELS: LabelWork,
}


def is_known(contents: Contents, name: str) -> bool:
    """Whether this release can make a view. One from a later release is left as it is."""
    view = contents.views[name]
    return view.operator in OPERATORS and contents.signals[view.signal].kind in SIGNALS


def work_for(contents: Contents, names: Iterable[str], device: Processor) -> list[Work]:
    """The views, gathered into those that can be made together."""
    together: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for name in names:
        if is_known(contents, name):
            view = contents.views[name]
            grid = tuple(contents.grids[view.stage].items())
            together[OPERATORS[view.operator], view.signal, grid].append(name)
    return [kind(contents, tuple(views), device) for (kind, *_), views in together.items()]
