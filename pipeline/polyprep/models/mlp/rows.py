"""OLD NAMES: to be deleted once their users have moved."""

from polyprep.models.batches.rows import ResidentRows

__all__ = ["ResidentRows"]
