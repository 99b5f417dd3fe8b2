"""Stopping a basis stage at an exact point. tests/engine/test_faults.py kills real processes."""

import pytest

import polyprep
from polyprep.views.spectral.checkpoints import Checkpoints


def stop_after_hop(last, **options):
    """Run a precompute until its first block has saved a checkpoint of hop `last`."""
    save = Checkpoints.save

    def save_and_stop(self, hop, room_for_two):
        save(self, hop, room_for_two)
        if hop == last:
            raise polyprep.PolyprepError("stopped by the test")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_and_stop)
        with pytest.raises(polyprep.PolyprepError, match="stopped by the test"):
            polyprep.precompute(**options, checkpoint_seconds=0)


def resume(**options):
    """Finish such a job, and check that it carried on from the checkpoint."""
    events = []
    result = polyprep.precompute(**options, progress=events.append)
    assert any(getattr(event, "restored", 0) for event in events)
    return result
