"""The MLP, trained on mini-batches of a store's rows."""
