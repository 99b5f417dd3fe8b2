"""A `Table` for each format other than text, for a folder of parts, and for Python objects."""
