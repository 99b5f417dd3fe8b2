"""CSV and other text files: how their layout is worked out, and how their rows are read."""
