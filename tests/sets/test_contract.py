"""What every set must do. CVXPY, given each set's definition, is the oracle."""

import cvxpy as cp
import numpy as np
import pytest
from definitions import Halves, distance_to_set, distributions, masses, maximum, quartic
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import worstoff as wo
from worstoff.sets import Intersection, Union

Ball, OVERLAPPING = wo.DivergenceBall, wo.Groups(overlapping=True)
SETS = [
    wo.Empirical(),
    wo.Simplex(),
    wo.Groups(),
    wo.Groups(by_label=True),
    OVERLAPPING,
    wo.Groups(by_label=True, overlapping=True),
    wo.Classes(),
    *map(wo.CVaR, [0.01, 0.25, 0.37, 1.0]),
    *map(wo.KLBall, [0.001, 0.3, 2.0, 20.0]),
    *map(wo.ChiSquareBall, [0.001, 0.5, 5.0, 1e4]),
    Ball("total_variation", 0.2),
    Ball("total_variation", 1.5),
    Ball("hellinger", 0.1),
    Ball("reverse_kl", 0.3),
    Ball("cressie_read", 0.3, power=3),
    Ball("cressie_read", 0.01, power=0.5),
    Ball(quartic, 0.4),
    *map(wo.MMDBall, [0.02, 0.3]),
    Halves(),
    wo.Groups() & wo.CVaR(0.4),
    wo.KLBall(0.2) & wo.Classes(),
    wo.Groups() & wo.Classes(),
    wo.Groups(by_label=True) & wo.Groups() & wo.ChiSquareBall(0.3),
    wo.CVaR(0.3) & wo.CVaR(0.5),
    wo.CVaR(0.4) & wo.KLBall(0.4),
    wo.CVaR(0.4) & Ball("total_variation", 0.3),
    wo.KLBall(0.25) & wo.ChiSquareBall(0.55),
    wo.MMDBall(0.05) & wo.CVaR(0.3),
    wo.MMDBall(0.05) & wo.ChiSquareBall(0.5),
    wo.MMDBall(0.1) & wo.Groups(),
    OVERLAPPING & wo.CVaR(0.6),
    Halves() & wo.CVaR(0.3),
    (wo.Groups() | wo.Classes()) & wo.KLBall(0.3),
    wo.Groups() | wo.CVaR(0.7),
    (wo.Groups() & wo.CVaR(0.5)) | wo.ChiSquareBall(0.1),
    wo.Blend(wo.Groups(), 0.3),
    wo.Trimmed(wo.CVaR(0.3), 0.1),
    wo.Trimmed(wo.Groups(), 0.05),
]
pytestmark = [
    pytest.mark.parametrize("uncertainty", SETS, ids=repr),
    pytest.mark.filterwarnings("ignore:Solution may be inaccurate"),
]


def rows(rng, n=40, weighted=True):
    return {
        "sensitive_features": rng.integers([3, 2], size=(n, 2)),
        "y": rng.integers(2, size=n),
        "X": rng.normal(size=(n, 3)),
        "sample_weight": rng.integers(1, 6, size=n) if weighted else np.ones(n),
    }


def trimmed(uncertainty, losses, context):
    """The rows that are left, and the context in which the inner set sees them."""
    p = masses(context)
    worse, tied = (compare(losses, losses[:, None]) @ p for compare in (np.greater, np.equal))
    left = p * np.clip((worse + tied - uncertainty.outliers) / tied, 0, 1)
    kept = left > 1e-12
    return kept, {name: each[kept] for name, each in (context | {"sample_weight": left}).items()}


def true_risk(uncertainty, losses, temperature, context):
    """None where the smoothing of a mixture inside an intersection leaves it open."""
    p, w = masses(context), cp.Variable(len(losses), nonneg=True)
    match uncertainty:
        case wo.Trimmed(uncertainty=inner):
            kept, context = trimmed(uncertainty, losses, context)
            return true_risk(inner, losses[kept], temperature, context)
        case wo.Blend(uncertainty=inner, strength=strength):
            own = true_risk(inner, losses, temperature, context)
            return strength * own + (1 - strength) * p @ losses
        case Union(parts=parts) if temperature:
            risks = np.array([true_risk(part, losses, temperature, context) for part in parts])
            return temperature * np.log(np.mean(np.exp(risks / temperature)))
        case wo.Groups(overlapping=True) if temperature:
            columns = distributions(uncertainty, context)
            return temperature * np.log(
                p @ (columns > 0) @ np.exp(losses @ columns / temperature) / 2
            )
        case Intersection(first=Union() | wo.Groups(overlapping=True)) if temperature:
            return None
    payoff = losses @ w - (temperature * cp.sum(cp.rel_entr(w, p)) if temperature else 0)
    return maximum(payoff, w, uncertainty, context)


def assert_feasible(uncertainty, weights, losses, context):
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    if isinstance(uncertainty, wo.Trimmed):
        kept, context = trimmed(uncertainty, losses, context)
        uncertainty, weights = uncertainty.uncertainty, weights[kept]
    assert distance_to_set(weights, uncertainty, context) < 1e-6


@pytest.mark.parametrize("temperature", [0, 0.05, 1])
@pytest.mark.parametrize(
    ("tied", "weighted"), [(False, False), (False, True), (True, True), (True, False)]
)
def test_agrees_with_cvxpy(uncertainty, temperature, tied, weighted, rng):
    context = rows(rng, weighted=weighted)
    losses = rng.integers(3, size=40) if tied else rng.exponential(size=40)
    response = wo.worst_case(losses, uncertainty, temperature=temperature, **context)
    assert_feasible(uncertainty, response.weights, losses, context)
    if (truth := true_risk(uncertainty, losses, temperature, context)) is not None:
        assert response.risk == pytest.approx(truth, abs=1e-5)
    if not temperature:
        assert response.weights @ losses == pytest.approx(response.risk)


def test_the_weights_are_the_gradient_of_the_smoothed_risk(uncertainty, rng):
    context, losses, direction = rows(rng), rng.exponential(size=40), rng.normal(size=40)
    if not uncertainty.is_convex:
        direction = losses
    before, at, after = (
        wo.worst_case(losses + step * direction, uncertainty, temperature=0.2, **context)
        for step in (-1e-3, 0, 1e-3)
    )
    assert (after.risk - before.risk) / 2e-3 == pytest.approx(at.weights @ direction, abs=2e-4)


def test_float32_losses_give_the_same_answer(uncertainty, rng):
    context, losses = rows(rng), rng.exponential(size=40).astype(np.float32)
    narrow, wide = (
        wo.worst_case(each, uncertainty, **context) for each in (losses, losses.tolist())
    )
    assert narrow.risk == wide.risk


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


@settings(max_examples=25)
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
    least = mean if uncertainty.is_convex else min(losses)
    assert least - slack <= response.risk <= max(losses) + slack
    assert_feasible(uncertainty, response.weights, np.array(losses), context)


def test_a_set_is_only_its_parameters(uncertainty):
    assert clone(uncertainty) == uncertainty
    assert eval(repr(uncertainty), vars(wo.sets) | globals()) == uncertainty
    assert vars(uncertainty) == uncertainty.get_params(deep=False)
