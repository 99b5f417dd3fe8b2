"""Training on a store: `train` and `tune`, the kinds of model, and what those share."""
