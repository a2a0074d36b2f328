"""Links, the Newton solver and what they stand on. Arrays only."""
