"""The game between a learner and an adversary: one loop, its solvers, and its certificate."""
