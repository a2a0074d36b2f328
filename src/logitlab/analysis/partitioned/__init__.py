"""Predicting and scoring a table that comes in partitions."""
