"""Writing a store out for other tools: any basis, or the features after a filter."""
