"""Comparing and choosing models."""
