"""Compiling kernels, and running work on threads and executors."""
