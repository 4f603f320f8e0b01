"""A monitored log in words, tables and plots. `answer` is the first screen, and `layout` the rest."""
