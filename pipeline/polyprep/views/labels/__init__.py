"""The operators for training labels, which never show a node its own."""
