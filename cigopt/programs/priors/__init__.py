"""Estimates of a prior: the NPMLE, and what a g-model reports."""
