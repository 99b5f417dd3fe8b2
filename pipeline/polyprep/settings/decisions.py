"""Moved to fitting.py."""

from polyprep.settings.fitting import DecisionSettings as DecisionSettings
