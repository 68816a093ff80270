"""Counts, designs and their labels."""
