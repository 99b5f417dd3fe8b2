"""The path operator: means and maxima over neighbours, along a sequence of relations."""
