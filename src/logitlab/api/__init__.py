"""The public functions, and `Fit`."""
