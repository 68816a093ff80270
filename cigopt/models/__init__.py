"""Statistical models and their likelihoods. Nothing here solves anything."""
