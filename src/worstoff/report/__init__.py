"""Measurements as sentences, tables and plots. Nothing here computes a figure."""
