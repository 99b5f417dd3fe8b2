"""The user's own files and objects.

The modules here say which files make up the graph. `survey` then looks at their first rows, and
`reading` reads them. `replacements` reads further tables against a store that has been made.
"""
