"""Linear against logistic regression for percentages."""
