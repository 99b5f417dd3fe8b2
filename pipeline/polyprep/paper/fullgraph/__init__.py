"""Models that train on a whole graph in memory."""
