"""The kinds of signal, by name. A new one is a module in this folder, and an entry here."""

from polyprep.store.folder import StoreFolder
from polyprep.views.history import signal as history
from polyprep.views.rows import signal as row
from polyprep.views.signals import degree, features, labels, sketch
from polyprep.views.signals.signal import Signal

SIGNALS = {
    kind.name: kind
    for kind in (features.KIND, degree.KIND, sketch.KIND, labels.KIND, history.KIND, row.KIND)
}


def open_signal(stages: StoreFolder, name: str) -> Signal:
    record = stages.contents.signals[name]
    opener = SIGNALS[record.kind].open
    assert opener is not None
    return opener(stages, record)
