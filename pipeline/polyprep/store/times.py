"""The earlier home of `core.times`, until its last user has moved."""

from polyprep.core.times import DAY, as_given, format_time

__all__ = ["DAY", "as_given", "format_time"]
