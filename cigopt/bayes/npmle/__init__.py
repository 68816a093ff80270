"""The nonparametric maximum likelihood estimate of a prior."""
