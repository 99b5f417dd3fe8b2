"""From the user's own ids to node positions, within the memory cap."""
