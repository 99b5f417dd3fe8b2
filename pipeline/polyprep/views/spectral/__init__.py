"""The spectral operator: K+1 basis vectors of a signal, over the undirected graph."""
