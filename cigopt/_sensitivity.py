"""Public names for sensitivity."""
