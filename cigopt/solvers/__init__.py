"""Cone programs, the Newton loop and the default policy. Nothing here knows statistics."""
