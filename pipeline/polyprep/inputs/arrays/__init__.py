"""Arrays that stay in their files, and the streams that are made of them.

`extents` reads bytes, plain or deflated, and `npy` reads those as rows. `staging` gives a file to
an array that has none. `streams` and `labels` make edges, features, splits and labels of the rows.
"""
