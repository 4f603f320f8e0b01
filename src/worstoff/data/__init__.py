"""Whatever users pass, turned into checked arrays."""
