"""Compiled loops. They release the GIL and are serial: callers bring the threads."""
