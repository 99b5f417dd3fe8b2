"""What every operator offers, and the catalog of them. Each has a folder beside this one."""
