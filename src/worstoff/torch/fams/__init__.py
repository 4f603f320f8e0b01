"""FAMS: a shared Gaussian over the weights, and one for each group that is drawn towards it."""
