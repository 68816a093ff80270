"""Cone programs: compiling, scaling, solving and certifying them."""
