"""Design matrices and their factorizations."""
