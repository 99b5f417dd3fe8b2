"""The signals: what a view starts from, before it travels over the graph."""
