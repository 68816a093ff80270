"""Empirical likelihood."""
