"""Tests, intervals and the bootstrap, for any profile. It knows no model."""
