"""Views that are looked up row by row, and not multiplied over the graph. Histories build on it."""
