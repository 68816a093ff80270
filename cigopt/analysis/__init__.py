"""Analyses layered on solutions."""
