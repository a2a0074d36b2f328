"""The one way from some rows to a number with limits."""
