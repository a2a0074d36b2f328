"""Functions of a fit."""
