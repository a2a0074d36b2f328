"""Models with group terms."""
