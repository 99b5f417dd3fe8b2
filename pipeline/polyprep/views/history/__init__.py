"""Histories: what had happened to a node by a row's time, as counts, means and sums that fade."""
