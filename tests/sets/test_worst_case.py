import cvxpy as cp
import numpy as np
import pytest

import worstoff as wo
from worstoff.data.features import read_features
from worstoff.data.sample import Sample


def test_cvar_gives_the_boundary_row_a_fraction():
    response = wo.worst_case([4, 3, 2, 1], wo.CVaR(0.375))
    np.testing.assert_allclose(response.weights, [2 / 3, 1 / 3, 0, 0])


def test_more_loss_means_more_weight():
    weights = wo.worst_case([0, 1], wo.Classes(), y=[0, 1], temperature=1).weights
    assert weights[1] / weights[0] == pytest.approx(np.e)


def test_a_small_chi_square_ball_adds_standard_deviations(rng):
    losses = rng.random(1000)
    assert wo.worst_case(losses, wo.ChiSquareBall(0.04)).risk == pytest.approx(
        losses.mean() + 0.2 * losses.std()
    )


def test_cvar_of_the_error_is_the_error_over_alpha():
    assert wo.worst_case([1] + [0] * 9, wo.CVaR(0.4)).risk == pytest.approx(0.1 / 0.4)


@pytest.mark.parametrize(
    ("uncertainty", "losses", "message"),
    [
        (wo.Groups(), [1, 2], "Pass sensitive_features"),
        (wo.Classes(), [1, 2], "needs class labels"),
        (wo.CVaR(0), [1, 2], "alpha must be a finite number above 0 and at most 1"),
        (wo.KLBall(-1), [1, 2], "radius must be"),
        (wo.ChiSquareBall("big"), [1, 2], "radius must be"),
        ("cvar", [1, 2], "must be a set"),
        (wo.Empirical(), [1, np.inf], "infinite"),
        (wo.Empirical(), [], "no rows"),
    ],
)
def test_bad_arguments_are_named(uncertainty, losses, message):
    with pytest.raises(wo.InputError, match=message):
        wo.worst_case(losses, uncertainty)


@pytest.mark.parametrize("radius", [1e-2, 1e-5])
def test_a_narrow_kernel_ball_on_many_rows(radius, rng):
    X, losses, ball = rng.normal(size=(1000, 3)), rng.random(1000), wo.MMDBall(radius)
    embedding = ball.embed(Sample(np.full(1000, 1e-3), table=lambda: read_features(X)))
    x = cp.Variable(1000, nonneg=True)
    limits = [cp.sum(x) == 1000, x <= 2, cp.norm(x @ embedding) <= 1000 * radius]
    truth = cp.Problem(cp.Maximize(losses @ x / 1000), limits).solve(cp.CLARABEL)
    assert wo.worst_case(losses, ball & wo.CVaR(0.5), X=X).risk == pytest.approx(truth, abs=1e-5)


def test_merged_levels_on_many_rows_match_the_closed_form(rng):
    losses, weights = rng.pareto(2.5, 30_000), rng.exponential(size=30_000)
    for name, exact in ("kl", wo.KLBall(0.5)), ("chi_square", wo.ChiSquareBall(0.5)):
        found, truth = (
            wo.worst_case(losses, each, sample_weight=weights).risk
            for each in (wo.DivergenceBall(name, 0.5), exact)
        )
        assert truth - 1e-6 * losses.max() < found <= truth + 1e-8


def test_a_flat_divergence_leaves_room_at_radius_zero():
    cap = wo.DivergenceBall(lambda ratios: np.maximum(ratios - 2, 0), 0)
    assert wo.worst_case(range(100), cap).risk == pytest.approx(74.5, abs=0.3)
