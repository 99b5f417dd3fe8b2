"""The kinds of signal, by name. A new one is a module in this folder, and an entry here."""

from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.views.history import signal as history
from polyprep.views.signals import degree, features, labels, sketch
from polyprep.views.signals.signal import Signal, SignalAt

_KINDS = features.KIND, degree.KIND, sketch.KIND, labels.KIND, history.KIND, features.ROW_KIND
SIGNALS = {kind.name: kind for kind in _KINDS}


def possible_signals(contents: Contents) -> dict[str, SignalAt]:
    """Every signal that this graph can have, by name."""
    found = (
        SignalAt(contents.signal_name(kind.name, node_type), kind, node_type)
        for kind in SIGNALS.values()
        for node_type in contents.node_types
        if kind.exists(contents, node_type)
    )
    return {signal.name: signal for signal in found}


def open_signal(store: StoreFolder, name: str) -> Signal:
    record = store.contents.signals[name]
    opener = SIGNALS[record.kind].open
    assert opener is not None
    return opener(store, record)
