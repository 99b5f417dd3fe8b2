"""What a run folder holds: its record, and its filters as polynomials."""
