"""Bounds on a functional of a prior or a distribution."""
