"""`precompute --like RUN`: a store of new inputs, made exactly as the run's own was made."""
