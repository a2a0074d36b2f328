"""Limits of coefficients, tests of terms, and the summary."""
