"""Every classifier has one score, and a plain rival at its best threshold."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import worstoff as wo
from worstoff.models.boosting import binning

KINDS = {
    "boosting": lambda aim, **options: wo.RobustBoostingClassifier(aim, num_leaves=6, **options),
    "one booster": lambda aim, **options: wo.RobustBoostingClassifier(
        aim, num_leaves=6, n_estimators=30, early_stopping=False, **options
    ),
    "linear": wo.RobustLinearClassifier,
    "game": lambda aim, **options: wo.GameClassifier(None, aim, max_rounds=8, **options),
    "stopped game": lambda aim, **options: wo.GameClassifier(
        DecisionTreeClassifier(max_depth=4, min_samples_leaf=60),
        aim,
        max_rounds=8,
        early_stopping=True,
        **options,
    ),
    "stumps": lambda aim, **options: wo.GameClassifier(
        wo.DecisionStump(), aim, max_rounds=20, **options
    ),
}
AIMS = {
    "cells": (wo.Groups(by_label=True), None),
    "classes": (wo.Classes(), None),
    "priced cells": (wo.Groups(by_label=True), {1: 1.5}),
    "priced groups": (wo.Groups(), {1: 3}),
}


def draw(rng, n, n_classes=2):
    """The last feature gives the group away, and the groups' outcomes differ."""
    group = rng.random(n) < 0.3
    X = np.column_stack([rng.normal(size=(n, 2)), group + 0.3 * rng.normal(size=n)])
    level = 1.5 * X[:, 0] + X[:, 1] + 2 * group + rng.logistic(size=n)
    return X, np.digitize(level, [2.0, 3.5][: n_classes - 1]), group


def worst_cell(decided, y, group):
    return wo.worst_case(decided != y, wo.Groups(by_label=True), y=y, sensitive_features=group).risk


@pytest.mark.parametrize("aim", AIMS)
@pytest.mark.parametrize("kind", KINDS)
def test_decisions_probabilities_and_reasons_rest_on_one_score(kind, aim, rng):
    X, y, group = draw(rng, 3000)
    uncertainty, costs = AIMS[aim]
    model = KINDS[kind](uncertainty, costs=costs).fit(X, y, sensitive_features=group)
    X, y, group = draw(rng, 5000)
    for each in filter(None, [model, model.baseline_]):
        score, probability = each.decision_function(X), each.predict_proba(X)[:, 1]
        assert np.array_equal(each.predict(X), score > 0)
        assert (np.diff(probability[np.argsort(score)]) >= 0).all()
        assert probability[score > 0].min() > probability[score <= 0].max()
        assert probability.mean() == pytest.approx(
            y.mean(), abs=0.08 if aim == "priced groups" else 0.04
        )
        assert log_loss(y, probability) < log_loss(y, np.full(len(y), y.mean()))
        if hasattr(each, "contributions"):
            np.testing.assert_allclose(each.contributions(X[:20]).sum(axis=1), score[:20])
    audited = wo.audit(y, model.predict_proba(X), y_pred=model.predict(X))
    expected = roc_auc_score(y, model.decision_function(X))
    assert audited.overall["auc"].estimate == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_beyond_two_classes_the_best_class_after_an_offset_decides(kind, rng):
    model = KINDS[kind](wo.Classes()).fit(*draw(rng, 3000, 3)[:2])
    X, y, _ = draw(rng, 5000, 3)
    scores, probabilities = model.decision_function(X), model.predict_proba(X)
    assert np.array_equal(model.predict(X), scores.argmax(axis=1))
    for label in 1, 2:
        lead, odds = (each[:, label] - each[:, 0] for each in (scores, np.log(probabilities)))
        assert np.corrcoef(lead, odds)[0, 1] == pytest.approx(1)
    np.testing.assert_allclose(probabilities.mean(axis=0), np.bincount(y) / len(y), atol=0.04)


def test_a_cut_off_on_the_probability_keeps_the_protection(rng):
    X, y, group = draw(rng, 8000)
    model = KINDS["boosting"](wo.Groups(by_label=True)).fit(X, y, sensitive_features=group)
    X, y, group = draw(rng, 40_000)
    assert model.selection_.kept == "robust"

    def gap_in_missed(probability):
        missed = probability < np.quantile(probability, 0.7)
        return abs(missed[group & (y == 1)].mean() - missed[~group & (y == 1)].mean())

    ours, plain = (each.predict_proba(X)[:, 1] for each in (model, model.baseline_))
    assert gap_in_missed(ours) < gap_in_missed(plain) / 2
    bins = np.digitize(ours, [0.05, 0.2, 0.5, 0.8])
    assert np.abs(np.bincount(bins, ours - y) / np.bincount(bins)).max() < 0.04
    assert log_loss(y, plain) < log_loss(y, ours)


@pytest.mark.parametrize("kind", ["boosting", "linear", "game"])
def test_the_baseline_is_the_plain_model_at_its_best_threshold(kind, rng):
    X, y, group = draw(rng, 8000)
    model = KINDS[kind](wo.Groups(by_label=True)).fit(X, y, sensitive_features=group)
    X, y, group = draw(rng, 40_000)
    plain = model.baseline_.predict_proba(X)[:, 1]
    best = min(worst_cell(plain > cut, y, group) for cut in expit(np.linspace(-3, 1, 41)))
    assert best - 0.005 < worst_cell(model.baseline_.predict(X), y, group) < best + 0.035
    assert worst_cell(plain > 0.5, y, group) > best + 0.15
    truth = 1.5 * X[:, 0] + X[:, 1] + 2 * group - 2
    assert np.corrcoef(logit(plain), truth)[0, 1] > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_a_small_hard_cell_is_not_chased_without_evidence(seed):
    """The groups are alike, so nothing beats a threshold, and chasing luck costs everyone."""
    rng = np.random.default_rng(seed)
    X, y, _ = draw(rng, 6000)
    group = rng.choice(6, 6000, p=[0.7, 0.2] + [0.025] * 4)
    model = KINDS["boosting"](wo.Groups(by_label=True)).fit(X, y, sensitive_features=group)
    X, y, _ = draw(rng, 40_000)
    ours, theirs = (worst_cell(each.predict(X), y, y) for each in (model, model.baseline_))
    assert ours < min(theirs + 0.01, 0.26)  # The best is 0.2.


def test_under_log_loss_the_baseline_is_what_plain_training_gives(rng):
    X, y, _ = draw(rng, 3000)
    for kind in "boosting", "linear", "game":
        model, plain = (KINDS[kind](aim).fit(X, y) for aim in (wo.KLBall(0.1), wo.Empirical()))
        np.testing.assert_allclose(
            model.baseline_.predict_proba(X), plain.predict_proba(X), atol=1e-5
        )
        assert np.abs(model.predict_proba(X) - plain.predict_proba(X)).max() > 0.05


@pytest.mark.parametrize("aim", [wo.Groups(by_label=True), wo.Groups()], ids=repr)
def test_the_order_of_the_columns_changes_nothing(aim, adult):
    rows = adult[:5000]
    X, model = rows.drop("income", "sex"), wo.RobustBoostingClassifier(aim)
    model.set_params(monotone_constraints={"age": 1})
    first, second = (
        clone(model).fit(each, rows["income"], sensitive_features=rows["sex"])
        for each in (X, X[X.columns[::-1]])
    )
    assert np.array_equal(first.decision_function(adult), second.decision_function(adult))
    np.testing.assert_allclose(first.feature_importances_, second.feature_importances_[::-1])
    np.testing.assert_allclose(
        first.contributions(X[:5])[:, :-1], second.contributions(X[:5])[:, -2::-1], atol=1e-12
    )


def test_a_table_that_is_binned_in_batches_gives_the_same_model(rng, monkeypatch):
    X, y, _ = draw(rng, 2000)
    X = pl.DataFrame(X).with_columns(
        kind=pl.Series(rng.choice(["a", "b"], 2000)).scatter(np.flatnonzero(y)[:200], "c")
    )
    model = wo.RobustBoostingClassifier(wo.Classes(), num_leaves=6)
    whole = model.fit(X, y).decision_function(X)
    monkeypatch.setattr(binning, "BINNED_VALUES", 100)
    monkeypatch.setattr(binning._Reordered, "batch_size", 300)
    np.testing.assert_allclose(model.fit(X, y).decision_function(X), whole, atol=1e-6)
