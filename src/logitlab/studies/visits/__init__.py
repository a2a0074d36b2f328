"""From one row a visit to one row an interval."""
