"""Whether to balance the classes."""
