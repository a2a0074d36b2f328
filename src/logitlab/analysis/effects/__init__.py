"""Predictions, and the curves, ratios, slopes and roots that are made of them."""
