"""Efron's g-model."""
