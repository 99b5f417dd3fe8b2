"""What every kind of model shares: tasks, splits, metrics, losses and stopping."""
