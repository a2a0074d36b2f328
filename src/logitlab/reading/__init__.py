"""Files and frames become one pandas frame."""
