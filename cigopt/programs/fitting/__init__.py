"""Penalized maximum likelihood, and what a fit reports."""
