"""One module for each family of commands. They import the library only when they run."""
