"""Intervals and partial pooling, on arrays."""
