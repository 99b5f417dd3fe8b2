"""What every other package stands on: errors, progress, files, sizes and compiled loops."""
