"""Tables that name nodes by the user's own ids. Importing a module here imports pyarrow.

`opening` gives a `Table` for any file or object, from one of the classes in `text` and `readers`.
`columns` says which of its columns plays which part, `numbers`, `times` and `classes` say what its
cells mean, and `join` finds the nodes that its rows name. With these, `edges`, `features`, `labels`
and `splits` turn a table into streams.
"""
