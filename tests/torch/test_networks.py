"""What is expected of every network estimator, and of RobustNetClassifier."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn

import worstoff as wo
from worstoff.torch import (
    EIILClassifier,
    FAMSClassifier,
    FSCSClassifier,
    RobustNetClassifier,
    SNNClassifier,
)
from worstoff.torch.networks.baselines import invariance_penalty

KINDS = [RobustNetClassifier, FAMSClassifier, SNNClassifier, EIILClassifier, FSCSClassifier]
QUICK = {"hidden_layers": (12,), "learning_rate": 0.03, "max_epochs": 4}
every_kind = pytest.mark.parametrize("kind", KINDS)


def quick(kind, **options):
    """One that predicts from X alone."""
    shared = {"without_groups": "shared"} if kind is FAMSClassifier else {}
    return kind(**QUICK, **shared, **options)


def Net(*arguments, **options):
    return RobustNetClassifier(*arguments, **QUICK | options)


@pytest.mark.filterwarnings("ignore::worstoff.WorstoffWarning")
@parametrize_with_checks(
    [
        kind(**QUICK | {"max_epochs": 3}, **{"rounds_per_epoch": 1} if kind is KINDS[1] else {})
        for kind in KINDS
    ],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "Batches are drawn at random"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@every_kind
def test_a_table_needs_no_preparation_and_the_seed_fixes_the_model(kind, loans, device):
    X, y, groups = loans.drop("outcome", "region"), loans["outcome"], loans["region"]
    random = torch.get_rng_state()
    first, again, other = (
        quick(kind, random_state=seed, device=device).fit(table, y, sensitive_features=groups)
        for seed, table in [(1, X), (1, X.to_pandas()), (2, X)]
    )
    odds = first.predict_proba(loans)
    assert torch.equal(random, torch.get_rng_state())
    assert first.score(X, y) > 0.7
    np.testing.assert_allclose(again.predict_proba(X), odds, atol=0 if device == "cpu" else 1e-3)
    np.testing.assert_allclose(first.predict_proba(X.reverse())[::-1], odds, atol=1e-14)
    assert np.abs(other.predict_proba(X) - odds).max() > 0.01
    assert first.predict(X[:0]).shape == (0,)


@every_kind
def test_weights_set_the_population(kind):
    y = np.arange(2000) % 2
    model = kind(**QUICK, **{"penalty": 0} if kind is EIILClassifier else {})
    model.fit(np.zeros((2000, 1)), y, sample_weight=np.where(y, 1, 9))
    assert model.predict_proba([[0]])[0, 1] == pytest.approx(0.1, abs=0.03)


@every_kind
def test_a_fitted_model_holds_no_rows(kind, rng):
    def size(n):
        X, model = rng.normal(size=(n, 3)), kind(**QUICK | {"max_epochs": 1})
        model.fit(X, X[:, 0] > 0, sensitive_features=np.arange(n) % 4)
        sums = model.schema_.fingerprint.sums  # Each adds up 20 rows, so only they may grow.
        assert len(sums) <= n / 20
        return len(pickle.dumps(model)) - len(pickle.dumps(sums))

    assert size(8000) < size(200) + 100


@every_kind
@pytest.mark.parametrize("routing", [False, True])
def test_groups_arrive_through_a_search_over_a_pipeline(kind, routing, rng):
    X, name = rng.normal(size=(120, 2)), kind.__name__.lower()
    search = GridSearchCV(
        make_pipeline(StandardScaler(), quick(kind)), {f"{name}__dropout": [0]}, cv=2
    )
    argument = "sensitive_features" if routing else f"{name}__sensitive_features"
    with sklearn.config_context(enable_metadata_routing=routing):
        search.set_params(error_score="raise").fit(X, X[:, 0] > 0, **{argument: X[:, 1] > 0})
    best = search.best_estimator_[-1]
    assert search.best_score_ > 0.8
    assert getattr(best, "uncertainty_", wo.Groups()) == wo.Groups()
    assert len(getattr(best, "groups_", "ab")) == 2


def test_early_stopping_keeps_the_best_epoch_of_a_network_that_memorises(rng):
    X, y = rng.normal(size=(400, 50)), rng.integers(2, size=400)
    options = {"hidden_layers": (64,), "dropout": 0, "max_epochs": 40}
    stopped, run_out = (
        Net(None, wo.Empirical(), early_stopping=each, **options).fit(X, y)
        for each in (True, False)
    )
    held_out = [each["held_out"] for each in stopped.history_]
    assert len(held_out) == stopped.n_iter_ + 5 == np.argmin(held_out) + 6
    shorter = clone(stopped).set_params(max_epochs=stopped.n_iter_).fit(X, y)
    np.testing.assert_array_equal(stopped.predict_proba(X), shorter.predict_proba(X))
    assert (run_out.n_iter_, run_out.score(X, y)) == (40, 1)


@pytest.fixture(scope="module")
def shortcut():
    """The second feature is the easier way to the label, but misleads in a tenth of the rows."""
    rng = np.random.default_rng(0)
    y, is_misled = rng.integers(2, size=3000), rng.random(3000) < 0.1
    signs = np.column_stack([2 * y - 1, (2 * y - 1) * np.where(is_misled, -1, 1)])
    return signs + rng.normal(size=(3000, 2)) * [0.8, 0.3], y, is_misled


@pytest.mark.parametrize(
    "uncertainty",
    [
        wo.Groups(),
        wo.Groups(by_label=True),
        wo.Groups(overlapping=True),
        wo.Groups() & wo.CVaR(0.15),
        wo.Groups() | wo.KLBall(0.01),
        wo.Blend(wo.Groups(), 0.9),
    ],
    ids=repr,
)
def test_sets_of_groups_keep_a_network_off_a_shortcut(uncertainty, shortcut):
    X, y, is_misled = shortcut
    groups = pd.DataFrame({"misled": is_misled, "other": np.arange(3000) % 2})
    plain, robust = (
        Net(None, each, step_size=0.1, max_epochs=8).fit(X, y, sensitive_features=groups)
        for each in (wo.Empirical(), uncertainty)
    )
    errors = [1 - each.score(X[is_misled], y[is_misled]) for each in (plain, robust)]
    assert errors[1] < 0.55 * errors[0]


@pytest.mark.parametrize(
    "uncertainty", [wo.CVaR(0.6), wo.ChiSquareBall(0.3), wo.KLBall(0.1), wo.Classes()], ids=repr
)
def test_a_linear_module_reaches_the_convex_optimum(uncertainty, rng):
    X = rng.normal(size=(2000, 3))
    y = rng.logistic(size=2000) < X @ [2, -1, 0.5] + 1.5
    moves = wo.Adversarial(0.1, "inf")
    exact = wo.RobustLinearClassifier(uncertainty, perturbation=moves, l2=0).fit(X, y)
    options = {"early_stopping": False, "max_epochs": 25, "batch_size": 250, "step_size": 0.05}
    model = Net(nn.Linear(3, 1), uncertainty, perturbation=moves, adjustment=0, **options)
    model.set_params(attack_steps=1, weight_decay=0, learning_rate=0.05).fit(X, y)
    margins = (2 * y - 1) * model.decision_function(X) - 0.1 * model.network_.weight.norm(1).item()
    risk = wo.worst_case(np.logaddexp(0, -margins), uncertainty, y=y).risk
    assert risk == pytest.approx(exact.certificate_.upper, rel=0.015)


@pytest.mark.parametrize("kind", [wo.Adversarial, wo.Wasserstein])
def test_adversarial_training_drops_a_fragile_feature_in_the_units_of_x(kind, rng):
    y = rng.integers(2, size=1500)
    X = pd.DataFrame(
        {
            "fragile": 500 + 0.1 * y,
            "sturdy": 40 * y + rng.normal(0, 12, 1500),
            "kind": rng.choice(["a", "b"], 1500),
        }
    )
    attack = wo.Adversarial(0.5, "inf")
    plain, robust = (
        Net(None, wo.Empirical(), perturbation=each, max_epochs=12)
        .fit(X, y)
        .predict_attacked(X, y, attack, steps=5)
        for each in (None, kind(0.5, "inf"))
    )
    assert np.mean(plain == y) < 0.1
    assert np.mean(robust == y) > 0.85


def test_an_attack_leaves_categories_alone(rng):
    X = pd.DataFrame({"kind": rng.choice(["a", "b"], 300), "constant": 1.0})
    model, attack = Net(nn.Linear(3, 1), learning_rate=0.3), wo.Adversarial(100, 2)
    model.fit(X, X["kind"]).network_.weight.data[0, 2] = 0
    assert (model.predict_attacked(X, X["kind"], attack) == model.predict(X)).all()
    assert model.score(X, X["kind"]) == 1


def test_under_classes_decisions_are_even_and_probabilities_calibrated(rng):
    y = rng.random(4000) < 0.1
    X = rng.normal(size=(4000, 1)) + 1.5 * y[:, None]
    model = Net(None, wo.Classes(), max_epochs=8).fit(X, y)
    assert model.score(X[y], y[y]) == pytest.approx(model.score(X[~y], y[~y]), abs=0.1)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.1, abs=0.02)


def test_the_users_module_is_copied_and_gets_images_as_they_are():
    X, y, seen = torch.rand(60, 1, 4, 4), torch.arange(60) % 3, []
    X[torch.arange(60), 0, y] += 1
    module = nn.Sequential(nn.Conv2d(1, 4, 4), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(4, 3))
    before = module[0].weight.clone()
    model = Net(module, augment=lambda x: seen.append(x) or x, max_epochs=10).fit(X, y)
    assert torch.equal(module[0].weight, before)
    assert any(torch.equal(seen[0][0], image) for image in X)
    assert model.score(X, y) == 1
    with pytest.raises(wo.InputError, match=r"must have the shape \(1, 4, 4\)"):
        model.predict(X.reshape(60, 4, 4, 1))


def test_a_warm_start_goes_on_from_the_last_fit_and_the_last_member(shortcut):
    X, y, is_misled = shortcut
    gains = {}
    for warm in False, True:
        slow = Net(None, wo.Empirical(), warm_start=warm, max_epochs=1, learning_rate=0.003)
        first, second = (slow.fit(X, y).history_[0]["loss"] for _ in range(2))
        game = wo.GameClassifier(slow, wo.Groups(), solver=wo.GamePlay(), max_rounds=5, tol=0)
        game.fit(X, y, sensitive_features=is_misled)
        gains[warm] = first - second, np.abs(game.estimators_[-1].decision_function(X)).mean()
        assert game.risks_.voted < game.risks_.plain
    assert gains[False][0] == 0
    assert gains[True][0] > 0.05
    assert gains[True][1] > 1.5 * gains[False][1]


def test_the_invariance_penalty_is_the_squared_slope_in_the_logits_scale():
    logits, y, places = torch.randn(30, 3), torch.randint(3, (30,)), torch.arange(30) % 2
    scale, slopes = torch.ones((), requires_grad=True), []
    for place in 0, 1:
        loss = nn.functional.cross_entropy(scale * logits[places == place], y[places == place])
        slopes.append(torch.autograd.grad(loss, scale)[0].item())
    assert invariance_penalty(logits, y, places) == pytest.approx(np.mean(np.square(slopes)), 1e-5)


def test_each_baseline_does_what_sets_it_apart(shortcut):
    X, y, is_misled = shortcut

    def reliance(model):
        """How far the shortcut alone moves the score."""
        model.set_params(**QUICK | {"max_epochs": 10, "early_stopping": False})
        model.fit(X, y, sensitive_features=is_misled)
        return np.ptp(model.decision_function([[0, -1], [0, 1]]))

    for kind, penalty in (EIILClassifier, 10), (FSCSClassifier, 3):
        assert reliance(kind(penalty=penalty)) < 0.7 * reliance(kind(penalty=0))
    # With the two groups counting equally, the shortcut says nothing.
    assert reliance(SNNClassifier()) < 0.2 * reliance(Net(None, wo.Empirical()))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Net(wo.Groups()), "set goes in uncertainty="),
        (Net(None, wo.Groups()), "Pass sensitive_features"),
        (Net(nn.Linear(9, 2)), r"cannot take rows of shape \(2,\)"),
        (Net(nn.Linear(2, 3)), "logits for 3 classes, but y has 2"),
        (Net(hidden_layers=8), "hidden_layers must list"),
        (Net(hidden_layers=(10**5, 10**5)), "the limit is"),
        (Net(learning_rate=1e30), "Lower learning_rate"),
        (Net(device="abacus"), "cannot be used here"),
        (Net(perturbation=wo.Adversarial(), bounds=(1, 0)), "bounds must be"),
        (FAMSClassifier(varies="everything"), "Choose from 'low_rank', 'all'"),
        (FAMSClassifier(varies=9), "at most 4"),
        (FAMSClassifier(divergence="KL"), "Did you mean 'kl'"),
        (FAMSClassifier(penalty=0), "penalty must be"),
    ],
)
def test_bad_options_are_named(model, message, shortcut):
    with pytest.raises(wo.InputError, match=message):
        model.fit(*shortcut[:2])


def test_masks_counters_and_frozen_statistics_are_not_averaged_away(shortcut):
    class Masked(nn.Linear):
        def forward(self, x):
            self.calls += self.training
            return (super().forward(x) + self.mask)[:, :2]

    head, frozen = Masked(2, 3), nn.BatchNorm1d(2).requires_grad_(False)
    head.register_buffer("mask", torch.tensor([0, 0, -torch.inf]))
    head.register_buffer("calls", torch.tensor(0))
    X, y = shortcut[0] + 0.5, shortcut[1]
    model = Net(nn.Sequential(frozen, head)).fit(X, y)
    assert model.score(X, y) > 0.85
    assert not model.network_[0].running_mean.any()
    assert model.network_[1].calls > 0
    assert model.network_[1].mask[2] == -torch.inf


def test_bounds_are_given_for_each_feature_of_the_table(rng):
    X = pd.DataFrame(
        {"kind": ["a", "b"] * 150, "size": rng.random(300), "gappy": [np.nan, 1, 2] * 100}
    )
    model, attack = Net(None, wo.Empirical()).fit(X, X["size"] > 0.5), wo.Adversarial(9, "inf")
    large = X.assign(size=0.9)
    for least, expected in (0.8, True), (0.1, False):
        bounds = [0, least, 1], [0, 1, 2]
        assert set(model.predict_attacked(large, [True] * 300, attack, bounds=bounds)) == {expected}


def test_dask_tells_apart_two_fits_of_one_network():
    tokenize = pytest.importorskip("dask.base").tokenize
    X = np.random.default_rng(0).normal(size=(40, 2))
    network = wo.torch.RobustNetClassifier(hidden_layers=[2], max_epochs=1, device="cpu")
    first = tokenize(network.fit(X, X[:, 0] > 0))
    assert tokenize(network.fit(X, X[:, 1] > 0)) != first


@pytest.mark.parametrize("kind", [RobustNetClassifier, wo.torch.FAMSClassifier])
def test_group_probabilities_are_refused(kind):
    with pytest.raises(ValueError, match=f"{kind.__name__} cannot take group_probabilities"):
        kind().fit([[0], [1]], [0, 1], group_probabilities=np.eye(2))
