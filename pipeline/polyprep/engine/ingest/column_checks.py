"""What the features' columns show, once they have been copied."""

import numpy as np

from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.engine.ingest.features import channel_label, ordinary_sizes
from polyprep.inputs.transforms import column_scaling
from polyprep.store.folder import StoreFolder
from polyprep.store.records import SPECTRAL, SignalRecord

_OFF_CENTRE = 20  # a mean of this many deviations drowns the column in the degrees' signal
_TOO_SMALL = 1e-38  # below this, float32 loses digits
_MOST_ERROR = 0.01  # of a column's ordinary values, from rounding to float16


def checked_statistics(
    store: StoreFolder, stage: str, signal: SignalRecord, progress: Progress
) -> Floats:
    """The means and deviations of a features stage's columns. Refuses any that would be lost."""
    contents, markers = store.contents, store.markers(stage)
    statistics: Floats = markers.open("statistics").read()
    if contents.row_table is not None:  # the rows' own columns are not multiplied
        return statistics
    _refuse_vanishing_columns(signal, statistics)
    rounds = contents.precision == "half" or contents.dtype == "float16"
    if rounds and (ordinary := ordinary_sizes(markers)) is not None:
        _refuse_drowned_columns(signal, statistics, ordinary, contents.precision == "half")
    name = contents.signal_name(signal.kind, signal.node_type)
    # A mean or a maximum along a path does not depend on the degrees.
    is_spectral = any(v.operator == SPECTRAL and v.signal == name for v in contents.views.values())
    if is_spectral and (warning := _off_centre_warning(signal, statistics)):
        progress(Notice(warning, warning=True))
    return statistics


def _refuse_drowned_columns(
    signal: SignalRecord, statistics: Floats, ordinary: Floats, is_half: bool
) -> None:
    """A view holds a column at a root mean square of about 1, where float16's least step is 2⁻²⁴.

    Subtracting a mean that outliers have pulled away costs digits too.
    """
    offset, scale = np.array(signal.scaling or column_scaling(signal.transform, statistics))
    spread = np.hypot(statistics[0] - offset, statistics[1])
    errors = np.maximum(2.0**-25 * spread, 2.0**-12 * abs(offset)) * (scale != 0) / ordinary
    if errors.max() > _MOST_ERROR:
        worst, others = int(errors.argmax()), int((errors > _MOST_ERROR).sum()) - 1
        raise InputError(
            f"Feature column {channel_label(signal, worst)} has many values of "
            f"{ordinary[worst]:.3g} or less, and some so large that its standard deviation is "
            f"{statistics[1, worst]:.3g}. float16 would lose the small ones"
            f"{f', as in {others} more columns' if others else ''}. Replace the outliers, or use "
            f"--transform log, or {'--precision single' if is_half else '--dtype float32'}."
        )


def _refuse_vanishing_columns(signal: SignalRecord, statistics: Floats) -> None:
    offset, scale = column_scaling(signal.transform, statistics)
    size = np.hypot(statistics[0] - offset, statistics[1]) * scale
    if signal.scaling is None and (tiny := (size > 0) & (size < _TOO_SMALL)).any():
        first = int(tiny.argmax())
        raise InputError(
            f"Feature column {channel_label(signal, first)} has values near {size[first]:.1g}, "
            "which is too small for float32. Scale it up, or add --transform standardize."
        )


def _off_centre_warning(signal: SignalRecord, statistics: Floats) -> str | None:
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
