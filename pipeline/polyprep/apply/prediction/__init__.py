"""Scoring nodes with a trained run."""
