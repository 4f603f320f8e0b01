"""Ensembles from the game between any learner and the adversary."""
