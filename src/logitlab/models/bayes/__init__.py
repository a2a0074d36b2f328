"""Bayesian fits by NUTS."""
