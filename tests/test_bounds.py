import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier

import worstoff as wo

XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


@given(
    seed=st.integers(0, 10_000),
    n_members=st.integers(1, 6),
    n_classes=st.integers(2, 4),
    uncertainty=st.sampled_from(
        [wo.Empirical(), wo.Simplex(), wo.CVaR(0.3), wo.KLBall(0.2), wo.Classes()]
    ),
)
def test_the_vote_bounds_hold_with_ties(seed, n_members, n_classes, uncertainty):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=12)
    votes = np.where(
        rng.random((n_members, 12)) < 0.6, y, rng.integers(n_classes, size=(n_members, 12))
    )
    counts = np.eye(n_classes)[votes].sum(axis=0)
    lost = [count[own] <= np.delete(count, own).max() for count, own in zip(counts, y, strict=True)]
    bounds = wo.bounds.vote_bounds(counts / n_members, y, uncertainty, labels=range(n_classes))
    assert bounds.voted == pytest.approx(wo.worst_case(lost, uncertainty, y=y).risk)
    assert bounds.randomized == pytest.approx(
        wo.worst_case((votes != y).mean(axis=0), uncertainty, y=y).risk
    )
    assert bounds.voted <= min(bounds.first_order, bounds.second_order) + 1e-9


def test_a_tie_is_an_error_and_makes_both_bounds_tight():
    bounds = wo.bounds.vote_bounds([[0.5, 0.5]] * 2, [0, 1], wo.Simplex())
    assert (bounds.randomized, bounds.voted, bounds.first_order, bounds.second_order) == (
        0.5,
        1,
        1,
        1,
    )


@pytest.mark.parametrize(
    ("learner", "rows", "verdict"),
    [
        (wo.DecisionStump(), ([[1], [2], [3], [4]], [0, 1, 0, 1]), "yes"),
        (wo.DecisionStump(), XOR, "no"),
        (DecisionTreeClassifier(max_depth=1), XOR, "undecided"),
    ],
)
def test_boostability(learner, rows, verdict):
    game = wo.GameClassifier(learner, wo.Simplex(), loss="error").fit(*rows)
    assert wo.bounds.boostability(game).verdict == verdict
    assert (game.score(*rows) == 1) == (verdict == "yes")


def test_boostability_needs_the_whole_simplex():
    with pytest.raises(wo.InputError, match="Simplex"):
        wo.bounds.boostability(wo.GameClassifier(wo.DecisionStump(), wo.CVaR(0.9)).fit(*XOR))
