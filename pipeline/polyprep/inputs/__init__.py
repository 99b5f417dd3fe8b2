"""Every input, as the streams of `streams`.

`locate` finds the input that the settings name, in `user` or in `named`. Opening it with a
`Workspace` gives a `Source`.
"""
