"""Named data sets. A family is a module with a reader and a `DATASETS` list."""
