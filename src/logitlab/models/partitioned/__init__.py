"""Fits to tables that are read one partition at a time, by Dask."""
