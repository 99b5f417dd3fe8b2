"""Which format a file has, and the arrays and matrices in those that are not tables."""
