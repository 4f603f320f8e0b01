"""Results for people to read. Nothing here computes a figure.

`answer` decides what was asked and answers it first. `findings` makes sentences, `tables` tables
and `charts` rows of intervals, all as plain text in the terms of `wording`; `impact` does the same
for an impact audit. `text` lays them out for a terminal. `page` names the parts of any report, and
`html` lays those out as one file, with the plots of `figures` and the `record`.
"""
