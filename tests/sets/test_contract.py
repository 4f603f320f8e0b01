"""What every set must do. CVXPY, given each set's definition, is the oracle."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import worstoff as wo

SETS = [
    wo.Empirical(),
    wo.Groups(),
    wo.Groups(by_label=True),
    wo.Classes(),
    *map(wo.CVaR, [0.01, 0.25, 0.37, 1.0]),
    *map(wo.KLBall, [0.001, 0.3, 2.0, 20.0]),
    *map(wo.ChiSquareBall, [0.001, 0.5, 5.0, 1e4]),
]
pytestmark = pytest.mark.parametrize("uncertainty", SETS, ids=repr)


def rows(rng, n=40, weighted=True):
    return {
        "sensitive_features": rng.integers(4, size=n),
        "y": rng.integers(2, size=n),
        "sample_weight": rng.integers(1, 6, size=n) if weighted else np.ones(n),
    }


def constraints(uncertainty, w, p, context):
    match uncertainty:
        case wo.Empirical():
            return [w == p]
        case wo.CVaR(alpha=alpha):
            return [w <= p / alpha]
        case wo.KLBall(radius=radius):
            return [cp.sum(cp.rel_entr(w, p)) <= radius]
        case wo.ChiSquareBall(radius=radius):
            return [cp.norm((w - p) / np.sqrt(p)) <= np.sqrt(radius)]
        case wo.Classes():
            cells = context["y"]
        case wo.Groups(by_label=by_label):
            cells = 2 * context["sensitive_features"] + by_label * context["y"]
    members = [np.flatnonzero(cells == cell) for cell in set(cells)]
    return [w[each] == cp.sum(w[each]) * p[each] / p[each].sum() for each in members]


def assert_feasible(uncertainty, weights, context):
    w = cp.Variable(len(weights), value=weights)
    p = context["sample_weight"] / context["sample_weight"].sum()
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert max(np.max(each.violation()) for each in constraints(uncertainty, w, p, context)) < 1e-7


@pytest.mark.parametrize("temperature", [0, 0.05, 1])
@pytest.mark.parametrize(
    ("tied", "weighted"), [(False, False), (False, True), (True, True), (True, False)]
)
def test_agrees_with_cvxpy(uncertainty, temperature, tied, weighted, rng):
    context = rows(rng, weighted=weighted)
    losses = rng.integers(3, size=40) if tied else rng.exponential(size=40)
    p, w = context["sample_weight"] / context["sample_weight"].sum(), cp.Variable(40, nonneg=True)
    payoff = losses @ w - (temperature * cp.sum(cp.rel_entr(w, p)) if temperature else 0)
    problem = cp.Problem(
        cp.Maximize(payoff), [cp.sum(w) == 1, *constraints(uncertainty, w, p, context)]
    )
    optimum = problem.solve(cp.CLARABEL)

    response = wo.worst_case(losses, uncertainty, temperature=temperature, **context)
    assert response.risk == pytest.approx(optimum, abs=1e-5)
    assert_feasible(uncertainty, response.weights, context)
    w.value = response.weights
    assert payoff.value == pytest.approx(response.risk)


@pytest.mark.parametrize("temperature", [0, 0.3])
def test_weights_equal_repeated_rows_and_zero_means_absent(uncertainty, temperature, rng):
    context, losses = rows(rng), rng.normal(size=40)
    context["sample_weight"][losses.argsort()[-3:]] = 0
    weighted = wo.worst_case(losses, uncertainty, temperature=temperature, **context)
    copies = np.repeat(np.arange(40), context.pop("sample_weight"))
    context = {name: values[copies] for name, values in context.items()}
    repeated = wo.worst_case(losses[copies], uncertainty, temperature=temperature, **context)
    assert weighted.risk == pytest.approx(repeated.risk)
    np.testing.assert_allclose(
        weighted.weights, np.bincount(copies, repeated.weights, 40), atol=1e-8
    )


def test_the_order_of_rows_does_not_break_ties(uncertainty, rng):
    context, losses, order = rows(rng), rng.integers(3, size=40), rng.permutation(40)
    shuffled = {name: values[order] for name, values in context.items()}
    np.testing.assert_allclose(
        wo.worst_case(losses[order], uncertainty, **shuffled).weights,
        wo.worst_case(losses, uncertainty, **context).weights[order],
        atol=1e-9,
    )


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("temperature", [0, 1e-9, 0.5])
def test_risk_scales_with_the_losses(uncertainty, scale, temperature, rng):
    context, losses = rows(rng), rng.exponential(size=40)
    usual = wo.worst_case(losses, uncertainty, temperature=temperature, **context)
    scaled = wo.worst_case(losses * scale, uncertainty, temperature=temperature * scale, **context)
    assert scaled.risk / scale == pytest.approx(usual.risk)


@given(
    losses=st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=12),
    temperature=st.sampled_from([0, 1e-6, 1, 1e6]),
    weighted=st.booleans(),
)
def test_risk_lies_between_the_mean_and_the_maximum(uncertainty, losses, temperature, weighted):
    context = rows(np.random.default_rng(0), len(losses), weighted)
    response = wo.worst_case(losses, uncertainty, temperature=temperature, **context)
    slack = 1e-9 * (np.abs(losses).max() + temperature)
    mean = np.average(losses, weights=context["sample_weight"])
    assert mean - slack <= response.risk <= max(losses) + slack
    assert_feasible(uncertainty, response.weights, context)


def test_a_set_is_only_its_parameters(uncertainty):
    assert clone(uncertainty) == uncertainty
    assert eval(repr(uncertainty), vars(wo.sets)) == uncertainty
    assert vars(uncertainty) == uncertainty.get_params()
