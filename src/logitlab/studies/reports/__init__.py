"""What the `fit` command and the report show."""
