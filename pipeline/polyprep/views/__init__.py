"""Making views: signals, the operators that carry them over the graph, and back ends."""
