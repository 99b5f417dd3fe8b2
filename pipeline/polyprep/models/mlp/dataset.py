"""OLD NAMES: to be deleted once their users have moved."""

from polyprep.models.batches.dataset import StoreDataset

__all__ = ["StoreDataset"]
