"""An impact audit for people to read.

`view` names the groups and writes their figures, and the other modules arrange those: as the
`answer`, as `findings`, `tables` and `charts`, and as the `sections` of a page. `local_law` has the
tables that New York City's Local Law 144 asks for.
"""
