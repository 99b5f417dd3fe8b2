"""Reads the user's files in full, once they have been surveyed, and makes a `Source` of them."""
