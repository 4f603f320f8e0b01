"""Groups as probabilities: against known groups, closed forms, CVXPY and simulations."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import sklearn
from definitions import Halves, solve
from scipy.special import softmax
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import worstoff as wo
from worstoff.data.labels import read_labels
from worstoff.data.sample import read_sample
from worstoff.errors import InputError, WorstoffWarning
from worstoff.models.validation_risk import CellMeans, validation_risk_for

NAMES = np.array(["white", "black", "asian"])
GROUPS, PAIRS = wo.Groups(), wo.Groups(by_label=True)
SETS = [GROUPS, PAIRS, GROUPS & wo.CVaR(0.5), GROUPS | wo.CVaR(0.95), wo.Blend(PAIRS, 0.4)]
CLASSIFIERS = [wo.RobustBoostingClassifier, wo.RobustLinearClassifier, wo.GameClassifier]
REGRESSORS = [wo.RobustBoostingRegressor, wo.RobustLinearRegressor, wo.GameRegressor]


def people(n, seed=0, sharpness=2.5):
    """X, a quantity, the groups, and a calibrated proxy. The smallest group has its own rule."""
    rng, shares = np.random.default_rng(seed), np.array([0.65, 0.2, 0.15])
    groups, X = rng.choice(3, n, p=shares), rng.normal(size=(n, 3))
    X[:, 2] += groups
    y = np.where(groups == 2, -1, 2) * X[:, 0] + X[:, 1] - groups / 2 + rng.logistic(size=n)
    sign = sharpness * np.eye(3)[groups] + rng.normal(size=(n, 3))
    proxy = softmax(np.log(shares) + sharpness * sign, axis=1)
    return X, y, groups, pd.DataFrame(proxy, columns=NAMES)


def risk_by_definition(uncertainty, losses, mass, proxy, y):
    """As a CVXPY expression, which is still to be minimised over any variables of its own."""

    def mean_of_worst(values, shares, alpha):
        cutoff = cp.Variable()
        return cutoff + shares @ cp.pos(values - cutoff) / alpha

    cells = mass[:, None] * proxy.to_numpy()
    if uncertainty.depends_on_label:
        cells = np.hstack([cells * (y == label)[:, None] for label in (0, 1)])
    means = losses @ (cells / cells.sum(axis=0))
    return [
        cp.max(means),
        cp.max(means),
        mean_of_worst(means, cells.sum(axis=0), 0.5),
        cp.maximum(cp.max(means), mean_of_worst(losses, mass, 0.95)),
        0.4 * cp.max(means) + 0.6 * mass @ losses,
    ][SETS.index(uncertainty)]


@pytest.mark.parametrize("uncertainty", SETS, ids=repr)
def test_the_worst_case_equals_cvxpy(uncertainty, rng):
    _, y, groups, proxy = people(80)
    losses, weights = rng.random(80) + groups, rng.integers(4, size=80)
    rows = {"group_probabilities": proxy, "y": y > 0, "sample_weight": weights}
    worst = wo.worst_case(losses, uncertainty, **rows)
    risk = risk_by_definition(uncertainty, losses, weights / weights.sum(), proxy, y > 0)
    assert worst.risk == pytest.approx(solve(cp.Problem(cp.Minimize(risk))), abs=1e-6)
    assert (worst.weights.sum(), worst.weights @ losses) == pytest.approx((1, worst.risk))


@pytest.mark.parametrize("temperature", [0, 0.3])
@pytest.mark.parametrize(
    "uncertainty",
    [*SETS, GROUPS & wo.KLBall(0.05), GROUPS & wo.Classes(), (GROUPS | Halves()) & wo.CVaR(0.6)],
    ids=repr,
)
def test_a_row_counts_as_its_copies_in_known_groups(uncertainty, temperature, rng):
    X, y, _, _ = people(30)
    losses, quarters = rng.random(30), rng.multinomial(4, [0.5, 0.3, 0.2], size=30)
    rows, groups = np.divmod(np.repeat(np.arange(90), quarters.ravel()), 3)
    worst = wo.worst_case(
        losses, uncertainty, group_probabilities=quarters / 4, y=y > 0, X=X, temperature=temperature
    )
    known = {"sensitive_features": groups, "y": y[rows] > 0, "X": X[rows]}
    copies = wo.worst_case(losses[rows], uncertainty, temperature=temperature, **known)
    assert worst.risk == pytest.approx(copies.risk, abs=1e-5)
    np.testing.assert_allclose(worst.weights, np.bincount(rows, copies.weights), atol=1e-3)


def test_a_known_group_is_certain_and_an_empty_row_is_in_the_missing_group():
    proxy = {"p_a": [0.5, 0.5, None, None], "p_b": [0.5, 0.5, None, None]}
    rows = {"group_probabilities": proxy, "sensitive_features": ["a", None, "b", None]}
    worst = [wo.worst_case(losses, GROUPS, **rows).weights for losses in np.eye(4)[[0, 2, 3]]]
    np.testing.assert_allclose(worst, [[2 / 3, 1 / 3, 0, 0], [0, 1 / 3, 2 / 3, 0], [0, 0, 0, 1]])


@pytest.mark.filterwarnings("ignore:The model gives every class nearly the same probability")
@pytest.mark.parametrize("uncertainty", SETS, ids=repr)
def test_a_linear_model_and_its_game_reach_cvxpys_optimum(uncertainty, rng):
    X, y, _, proxy = people(120)
    y, weights = (y > 0).astype(int), rng.integers(1, 4, size=120)
    coef, intercept = cp.Variable(3), cp.Variable()
    losses = cp.logistic(cp.multiply(1 - 2 * y, X @ coef + intercept))
    risk = risk_by_definition(uncertainty, losses, weights / weights.sum(), proxy, y)
    best = solve(cp.Problem(cp.Minimize(risk + 0.005 * cp.sum_squares(coef))))

    linear = wo.RobustLinearClassifier(uncertainty, l2=0.01)
    found = linear.fit(X, y, weights, group_probabilities=proxy).certificate_
    assert (found.lower, found.upper) == pytest.approx((best, best), abs=3e-6)
    learner = wo.RobustLinearClassifier(wo.Empirical(), l2=0.01)
    game = wo.GameClassifier(learner, uncertainty, loss="log_loss", tol=1e-4)
    found = game.fit(X, y, weights, group_probabilities=proxy).certificate_
    assert found.lower - 1e-6 <= best <= found.upper + 1e-6
    assert found.gap <= 1e-4


def test_a_linear_regression_reaches_cvxpys_optimum():
    X, y, _, proxy = people(120)
    coef, intercept = cp.Variable(3), cp.Variable()
    risk = risk_by_definition(GROUPS, (X @ coef + intercept - y) ** 2, np.ones(120), proxy, y)
    best = solve(cp.Problem(cp.Minimize(risk)))
    model = wo.RobustLinearRegressor(l2=0).fit(X, y, group_probabilities=proxy)
    assert model.certificate_.upper == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize(
    ("kind", "uncertainty"),
    [(kind, "auto") for kind in REGRESSORS] + [(kind, PAIRS) for kind in CLASSIFIERS],
)
def test_certain_probabilities_give_the_model_of_the_labels(kind, uncertainty, rng):
    X, y, groups, _ = people(900)
    y, weights = y if kind in REGRESSORS else y > 0, rng.integers(4, size=900)
    labels, certain = NAMES[groups].astype(object), pd.DataFrame(np.eye(3)[groups], columns=NAMES)
    labels[:60], certain.iloc[:60] = None, np.nan
    certain["nobody"] = 0 * certain["white"]
    known = kind(uncertainty=uncertainty).fit(X, y, weights, sensitive_features=labels)
    model = kind(uncertainty=uncertainty).fit(X, y, weights, group_probabilities=certain)
    output = "predict" if kind in REGRESSORS else "decision_function"
    for ours, theirs in (model, known), (model.baseline_, known.baseline_):
        np.testing.assert_allclose(getattr(ours, output)(X), getattr(theirs, output)(X), atol=1e-5)
    if hasattr(known, "group_weights_"):
        found = [pd.DataFrame(each.group_weights_.values()) for each in (model, known)]
        np.testing.assert_allclose(*found, atol=1e-6)
        assert list(model.group_weights_) == list(known.group_weights_)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_sharp_proxy_protects_the_true_groups(kind):
    (X, y, _, proxy), (new_X, new_y, groups, _) = people(8000), people(20_000, seed=1)
    model = kind(uncertainty=PAIRS).fit(X, y > 0, group_probabilities=proxy)

    def worst(each):
        errors = pd.Series(each.predict(new_X) != (new_y > 0))
        return errors.groupby([groups, new_y > 0]).mean().max()

    assert worst(model) < worst(model.baseline_) - 0.1


def test_pooling_keeps_a_real_gap_that_a_weak_proxy_has_narrowed(rng):
    """The cells share most of their rows, so chance moves them together and not apart."""
    proxy = rng.dirichlet(np.full(8, 5), size=4000)
    sample, _ = read_sample(4000, group_probabilities=proxy)
    means = CellMeans(validation_risk_for(GROUPS, sample), np.arange(4000))

    def kept(slope):
        draws = slope * proxy[:, 0] + rng.normal(size=(40, 4000))
        return np.mean([np.ptp(means.pooled(each)) / np.ptp(means.raw(each)) for each in draws])

    assert kept(slope=0) < 0.45
    assert kept(slope=3) > 0.85


def test_a_cell_counts_the_rows_that_it_is_expected_to_have():
    proxy = np.tile([0.99, 0.01], (200, 1))
    sample, _ = read_sample(200, group_probabilities=proxy, labels=read_labels([0, 1] * 100))
    membership = validation_risk_for(PAIRS, sample).membership
    np.testing.assert_allclose(membership.take(np.arange(100)).counts, [49.5, 49.5, 0.5, 0.5])


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_saved_model_holds_no_probabilities_and_needs_none(kind, tmp_path):
    X, y, _, proxy = people(600)
    proxy = proxy.mul(0.999).assign(tiny=0.001)
    model = kind().fit(X, y > 0, group_probabilities=proxy)
    wo.save(model, tmp_path / "m.model")
    np.testing.assert_array_equal(wo.load(tmp_path / "m.model").predict(X), model.predict(X))
    pickled = pickle.dumps(model)
    assert b"GroupProbabilities" not in pickled
    assert b"Membership" not in pickled
    assert b"tiny" not in pickled  # It is worth less than one person.


@pytest.mark.parametrize("kind", [wo.RobustLinearClassifier, wo.GameClassifier])
def test_routing_brings_them_to_a_pipeline_and_to_the_scorer(kind):
    X, y, _, proxy = people(400)
    y, (train, test) = y > 0, next(KFold(2).split(X))
    pipeline, given = make_pipeline(StandardScaler(), kind()), {"group_probabilities": proxy}
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = wo.robust_scorer(loss="error")
        found = cross_validate(pipeline, X, y, cv=[(train, test)], scoring=scorer, params=given)
    scaler = StandardScaler().fit(X[train])
    model = kind().fit(scaler.transform(X[train]), y[train], group_probabilities=proxy.iloc[train])
    errors, held = model.predict(scaler.transform(X[test])) != y[test], proxy.iloc[test]
    assert found["test_score"] == pytest.approx([-(errors @ held / held.sum()).max()])


def test_tuning_takes_them():
    X, y, groups, _ = people(400)
    model, certain = wo.RobustLinearRegressor(), np.eye(3)[groups]
    for tune, options in [
        (wo.tradeoff, {"strengths": [0.5]}),
        (wo.choose_radius, {"sizes": [0.5], "environments": np.arange(400) % 2}),
    ]:
        ours = tune(model, X, y, group_probabilities=certain, **options)
        known = tune(model, X, y, sensitive_features=groups, **options)
        assert ours.candidates[1].worst == pytest.approx(known.candidates[1].worst)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("DomainGame", wo.DomainGame()),
        ("GroupCalibratedClassifier", wo.GroupCalibratedClassifier()),
        ("GroupCalibrator", wo.GroupCalibrator()),
        ("overlapping=True", wo.RobustLinearClassifier(wo.Groups(overlapping=True))),
        ("overlapping=True", wo.RobustBoostingClassifier(wo.Groups(overlapping=True) & wo.CVaR())),
    ],
)
def test_what_needs_each_rows_group_refuses_by_name(name, model):
    X, y, _, proxy = people(50)
    with pytest.raises(InputError, match=f"{name}.? cannot take group_probabilities"):
        clone(model).fit(X, y > 0, group_probabilities=proxy)


@pytest.mark.parametrize("row", [[0.7, 0.3], [np.nan, np.nan]])
def test_probabilities_that_tell_no_rows_apart_are_plain_training_and_say_so(row):
    X, y, _, _ = people(50)
    with pytest.warns(WorstoffWarning, match="same in every row"):
        model = wo.RobustLinearRegressor().fit(X, y, group_probabilities=[row] * 50)
    np.testing.assert_allclose(model.coef_, model.baseline_.coef_, atol=1e-4)


def test_compare_and_misaligned_rows_are_refused():
    X, y, _, proxy = people(50)
    with pytest.raises(InputError, match="compare cannot take group_probabilities"):
        wo.compare(X, y > 0, group_probabilities=proxy)
    with pytest.raises(InputError, match="group_probabilities has 49"):
        wo.RobustLinearRegressor().fit(X, y, group_probabilities=proxy[1:])
    with pytest.raises(InputError, match="index of group_probabilities differs"):
        wo.worst_case(pd.Series(y), GROUPS, group_probabilities=proxy[::-1])
