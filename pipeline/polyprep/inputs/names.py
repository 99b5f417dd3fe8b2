"""This is now in `streams`."""

from polyprep.inputs.streams import tidy_name

__all__ = ["tidy_name"]
