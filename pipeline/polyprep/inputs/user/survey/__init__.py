"""A look at the first rows of the user's files: what each column is, and what can be refused."""
