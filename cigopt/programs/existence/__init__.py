"""Whether an estimate exists, the fit in the limit, and distances to the boundary."""
