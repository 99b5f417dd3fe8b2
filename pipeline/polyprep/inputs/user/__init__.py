"""The user's own files and objects, which become a `Source` in three steps.

1. `flags`, `graph_file` or `pyg` says which files make up the graph, as a `Layout`.
2. `survey` looks at their first rows, and adds to the layout which column plays which part.
3. `reading` reads them in full.
"""
