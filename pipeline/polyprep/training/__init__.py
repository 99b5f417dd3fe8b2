"""Mini-batch training on a store, and what it shares with full-graph training."""
