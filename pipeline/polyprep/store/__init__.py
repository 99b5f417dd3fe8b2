"""The Zarr store: its layout, its chunks, and reading it."""
