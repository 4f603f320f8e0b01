"""Linear models that minimise a worst case exactly, and prove it."""
