"""Text, HTML, plots and the report. Nothing here computes a result."""
