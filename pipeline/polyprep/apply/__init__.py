"""Putting a run or a store to use: predict, score, explain, export and report."""
