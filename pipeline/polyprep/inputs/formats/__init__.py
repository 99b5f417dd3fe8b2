"""Which format a file has, and the arrays and matrices in those that are not tables.

`catalog` tells the format, `opening` gives the file's `members`, and `member_names` says which of
them plays which part of a graph. `objects` does the same for what is passed from Python.
"""
