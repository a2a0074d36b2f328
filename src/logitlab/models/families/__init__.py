"""What is modelled: the distribution of the response."""
