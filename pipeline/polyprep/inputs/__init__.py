"""Every input format, seen as the streams of `streams`."""
