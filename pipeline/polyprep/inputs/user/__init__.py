"""The user's own files and objects, put together as a graph."""
