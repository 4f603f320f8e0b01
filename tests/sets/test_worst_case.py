import numpy as np
import pytest

import worstoff as wo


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
