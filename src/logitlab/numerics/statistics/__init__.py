"""Distributions, ranks and smoothers."""
