"""The signal `row`: the label table's own columns, which `--row-columns` names."""

from polyprep.store.contents import ROW_COLUMNS_STAGE, Contents
from polyprep.store.grids import feature_units, features_grid, group_channels
from polyprep.store.records import ROW
from polyprep.views.signals.signal import SignalKind


def _declare(contents: Contents, node_type: str) -> Contents:
    """They are copied as a node type's features are, in the table's order."""
    assert contents.row_table is not None
    record, count = contents.signals[contents.signal_name(ROW, node_type)], contents.row_table.count
    grid = features_grid(count, record.channels, group_channels(count, record.channels))
    return contents.with_stage(
        ROW_COLUMNS_STAGE, record.fingerprint, grid, feature_units(grid, count)
    )


KIND = SignalKind(
    name=ROW,
    declare=_declare,
    open=None,
    exists=lambda contents, node_type: contents.signal_name(ROW, node_type) in contents.signals,
)
