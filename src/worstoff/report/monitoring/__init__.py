"""A monitored log in words, tables and plots. `answer` opens the page of `layout`."""
