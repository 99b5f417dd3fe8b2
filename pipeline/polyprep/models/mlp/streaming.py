"""OLD NAMES: to be deleted once their users have moved."""

from polyprep.models.batches.streaming import StreamedRows

__all__ = ["StreamedRows"]
