"""Residuals in space: where the rows lie, and whether neighbours are alike."""
