"""Models that train on a whole graph in memory, and the published experiments on them."""
