"""Wildlife surveys: from the groups that were seen to the size of the population."""
