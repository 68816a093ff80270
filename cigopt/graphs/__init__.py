"""Exponential families of small graphs."""
