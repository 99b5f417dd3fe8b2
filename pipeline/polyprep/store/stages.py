"""The earlier name of `StoreFolder`, until its last user has moved."""

from polyprep.store.folder import StoreFolder

StoredStages = StoreFolder
