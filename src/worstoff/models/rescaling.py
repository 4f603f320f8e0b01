"""A last shift and stretch of a model's scores."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from worstoff.arrays import Floats
from worstoff.data.sample import Sample
from worstoff.data.splits import splitting_rng
from worstoff.losses import Loss, Targets, log_loss
from worstoff.sets import Empirical, UncertaintySet
from worstoff.sets.shared import bind_shared

ENOUGH_ROWS = 50_000
"""Two or three numbers are fitted, so more rows would only cost time."""


@dataclass(frozen=True)
class Rescaling:
    stretch: float
    shift: Floats

    def __call__(self, scores: Floats) -> Floats:
        return self.shift + self.stretch * scores


def fit_rescaling(
    scores: Floats,
    start: Floats,
    targets: Targets,
    sample: Sample,
    loss: Loss,
    uncertainty: UncertaintySet,
    largest_stretch: float,
) -> Rescaling:
    """Minimise the set's risk of the loss, from a shift of `start` and no stretch.

    The problem is convex, and the adversary's weights give its gradient.
    """
    peers, rng = sample.peers, splitting_rng()
    # So a cluster draws the rows that one machine would.
    rng.bit_generator.advance(peers.rows_before(len(sample)))  # type: ignore[attr-defined]
    some = rng.random(len(scores)) * sample.total_rows < ENOUGH_ROWS
    scores, targets = scores[some], targets[some]
    region = bind_shared(uncertainty, sample.take(some))
    # The search then sees sizes near 1, whatever the unit of a regression's targets.
    unit = float(peers.combine(scores, np.concatenate).std()) or 1.0
    first_risk = region.respond(loss.values(start + scores, targets)).risk or 1.0

    def risk_and_gradient(point: Floats) -> tuple[float, Floats]:
        moved = start + point[0] * scores + unit * point[1:]
        worst = region.respond(loss.values(moved, targets))
        slopes = loss.slopes(moved, targets)
        gradient = np.append(
            np.sum(worst.weights @ (slopes * scores)), unit * worst.weights @ slopes
        )
        return worst.risk / first_risk, peers.sum(gradient) / first_risk

    best = minimize(
        risk_and_gradient,
        np.append(1.0, np.zeros(start.size)),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, largest_stretch)] + [(None, None)] * start.size,
        options={"maxfun": 25, "ftol": 1e-5},
    ).x
    return Rescaling(float(best[0]), np.asarray(start + unit * best[1:].reshape(start.shape)))


def fit_calibration(scores: Floats, targets: Targets, sample: Sample) -> Rescaling:
    """What turns scores that were made for decisions into log odds for this population."""
    loss = log_loss(2 if scores.ndim == 1 else scores.shape[1])
    constant = loss.best_constant(*sample.digest(targets, sample.mass))
    start = constant - sample.peers.sum(sample.mass @ scores)
    return fit_rescaling(scores, np.asarray(start), targets, sample, loss, Empirical(), 30)
