"""Moved to inputs.py."""

from polyprep.settings.inputs import DatasetsSettings as DatasetsSettings
