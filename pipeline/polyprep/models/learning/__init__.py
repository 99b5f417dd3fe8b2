"""What every kind of model shares: examples, splits, metrics, losses and stopping."""
