"""Summaries, checks and comparisons of posterior draws."""
