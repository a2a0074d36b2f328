"""Matched sets: the conditional likelihood, and data that call for it."""
