"""Integrating and averaging over group effects."""
