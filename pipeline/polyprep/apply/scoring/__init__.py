"""Scoring a few nodes at a time, as a service does: known ones by id, and new ones."""
