"""Moved to train.py."""

from polyprep.settings.train import TuneSettings as TuneSettings
