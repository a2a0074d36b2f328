"""What a method of fitting is, and the methods for independent or clustered rows."""
