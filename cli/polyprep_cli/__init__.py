"""The `polyprep` command: flags in, terminal output out."""
