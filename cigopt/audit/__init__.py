"""Can this result be trusted? Every question at once, for any library's fit."""
