"""Mini-batches of a store's rows, for the MLP and for users' own models."""
