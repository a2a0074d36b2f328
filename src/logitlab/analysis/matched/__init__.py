"""What takes the place of probabilities for a fit with strata(): relative odds, and ranks within sets."""
