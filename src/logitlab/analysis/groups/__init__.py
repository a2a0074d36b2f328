"""The variances and effects of group terms."""
