"""Public names for stability."""

from cigopt.core.resampling import ByCase, bootstrap
