"""Where the multiply by the graph runs, and in which precision."""
