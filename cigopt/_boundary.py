"""Public names for boundary."""
