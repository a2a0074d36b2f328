"""Prior distributions, and matching them to a model's columns."""
