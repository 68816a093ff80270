"""The extremes of a functional over a region of distributions."""
