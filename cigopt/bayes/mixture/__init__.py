"""A kernel, a grid, and the data laid against them."""
