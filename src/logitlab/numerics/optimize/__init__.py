"""Finding maxima and roots."""
