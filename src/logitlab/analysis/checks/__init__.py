"""The checks of a fit, and the problems that they find."""
