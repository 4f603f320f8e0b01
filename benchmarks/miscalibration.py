"""Scores whose true sufficiency gap is known, because each group's curve is."""

import numpy as np
from scipy.special import expit

GRID = np.linspace(-6, 6, 481)


def kinds(rng, n_groups):
    """For each kind, every group's true chance at each log odds of the grid."""

    def normal(size):
        return rng.normal(0, size, (n_groups, 1))

    few = rng.permutation(n_groups)[:, None] < n_groups / 10
    sides = rng.choice([-1, 1], (n_groups, 1))
    return {
        "none": expit(GRID + normal(0)),
        "none, but miscalibrated alike": expit(0.6 * GRID - 0.5 + normal(0)),
        "small shifts": expit(GRID + normal(0.2)),
        "shifts": expit(GRID + normal(0.55)),
        "slopes": expit(GRID * np.exp(normal(0.35))),
        "shifts and slopes": expit(GRID * np.exp(normal(0.25)) + normal(0.35)),
        "a tenth are off": expit(GRID + 1.3 * few),
        "a tenth are off, either way": expit(GRID + 1.3 * few * sides),
        "skewed shifts": expit(GRID + rng.exponential(0.5, (n_groups, 1))),
        "two camps": expit(GRID + 0.35 * sides),
        "curved": expit(GRID + normal(0.6) * np.cos(1.2 * GRID)),
        "bumps": expit(GRID + normal(1.0) * np.exp(-((GRID - normal(1.0)) ** 2) / 2)),
        "scaled chances": np.clip(expit(GRID) * rng.uniform(0.6, 1, (n_groups, 1)), 0, 1),
    }


def draw(kind, rng, n_groups=200, rows=100, is_uneven=False):
    """Labels, scores, groups and the true gap. Uneven groups differ in size and in their scores."""
    chances, sizes, centres = (
        kinds(rng, n_groups)[kind],
        np.full(n_groups, rows),
        np.zeros(n_groups),
    )
    if is_uneven:
        sizes = rng.lognormal(0, 1, n_groups)
        sizes, centres = (
            np.ceil(sizes * rows / sizes.mean()).astype(int),
            rng.normal(-0.7, 0.6, n_groups),
        )
    density = np.exp(-(((GRID - centres[:, None]) / 1.2) ** 2) / 2)
    density *= (sizes / sizes.sum() / density.sum(axis=1))[:, None]
    pooled = (density * chances).sum(axis=0) / density.sum(axis=0)
    groups = np.repeat(np.arange(n_groups), sizes)
    places = np.clip(np.round((rng.normal(centres[groups], 1.2) + 6) * 40), 0, 480).astype(int)
    y = rng.random(len(groups)) < chances[groups, places]
    return y, expit(GRID[places]), groups, float((density * np.abs(chances - pooled)).sum())
