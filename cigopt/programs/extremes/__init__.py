"""The least and greatest values of a quantity over a set of distributions."""
