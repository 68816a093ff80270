"""Public names for stability."""
