"""How the columns of a node table become channels: numbers, categories, dates and text."""
