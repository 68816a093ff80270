"""Empirical Bayes in one call: `shrink`."""
