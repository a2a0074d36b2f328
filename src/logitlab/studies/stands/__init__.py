"""Measures of a stand, and projecting its survivors."""
