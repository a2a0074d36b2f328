"""Whole jobs made of many fits."""
