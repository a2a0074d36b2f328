"""Fitting smooths. Nothing here knows a particular smooth: each is some columns with diagonal penalties."""
