"""What the features' means and deviations show, once they have been copied."""

import numpy as np

from polyprep.core.errors import InputError
from polyprep.engine.ingest.features import channel_label
from polyprep.inputs.transforms import Floats, column_scaling
from polyprep.store.contents import SignalRecord

_OFF_CENTRE = 20  # a mean of this many deviations drowns the column in the degrees' signal
_TOO_SMALL = 1e-38  # below this, float32 loses digits


def refuse_vanishing_columns(signal: SignalRecord, statistics: Floats) -> None:
    offset, scale = column_scaling(signal.transform, statistics)
    size = np.hypot(statistics[0] - offset, statistics[1]) * scale
    if signal.scaling is None and (tiny := (size > 0) & (size < _TOO_SMALL)).any():
        first = int(tiny.argmax())
        raise InputError(
            f"Feature column {channel_label(signal, first)} has values near {size[first]:.1g}, "
            "which is too small for float32. Scale it up, or add --transform standardize."
        )


def off_centre_warning(signal: SignalRecord, statistics: Floats) -> str | None:
    mean, deviation = statistics
    # A 0/1 column that is nearly always 1 is a flag, not a quantity with an offset.
    far = (deviation > 1e-12 * abs(mean)) & (abs(mean) > np.maximum(_OFF_CENTRE * deviation, 1))
    if signal.transform != "none" or signal.scaling is not None or not far.any():
        return None
    first = int(far.argmax())
    others = f" So do {far.sum() - 1} more." if far.sum() > 1 else ""
    return (
        f"Feature column {channel_label(signal, first)} has a mean ({mean[first]:.6g}) that dwarfs "
        f"its spread ({deviation[first]:.3g}), so propagating it mostly yields node degrees."
        f"{others} Centre it with --transform standardize."
    )
