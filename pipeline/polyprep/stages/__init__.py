"""Precompute: the plan, the four stages, and the commands that look after a store."""
