"""Public names for bayes."""
