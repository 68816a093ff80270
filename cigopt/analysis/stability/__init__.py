"""Curvature and the region of stability."""
