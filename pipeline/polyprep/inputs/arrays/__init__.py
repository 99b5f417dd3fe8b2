"""Inputs that are held as arrays: in files of several formats, or in memory."""
