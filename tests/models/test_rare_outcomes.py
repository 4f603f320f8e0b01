"""Boosting with a few dozen positives, beside the models that cope with them."""

import lightgbm
import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import worstoff as wo
from worstoff.errors import silenced

pytestmark = pytest.mark.filterwarnings("ignore:The model predicts the same class for every row")

TRENDS = {
    "one feature": lambda X: 1.5 * X[:, 0],
    "every feature": lambda X: 0.5 * X.sum(axis=1),
    "a corner": lambda X: 3.5 * ((X[:, 0] > 0.5) & (X[:, 1] < 0)),
    "nothing": lambda X: 0 * X[:, 0],
}


def draw(trend, rng, n=8000, positives=25):
    """Training rows, and test rows that stand for both labels by their true chances."""
    X = rng.normal(size=(2 * n, 8))
    odds = np.exp(TRENDS[trend](X))
    chances = expit(np.log(odds / odds.mean() * positives / n))
    test = np.tile(X[n:], (2, 1)), np.repeat([1, 0], n), np.append(chances[n:], 1 - chances[n:])
    return (X[:n], (rng.random(n) < chances[:n]).astype(int)), test


def judged(probability, test):
    return [each(test[1], probability, sample_weight=test[2]) for each in (roc_auc_score, log_loss)]


@pytest.mark.parametrize("trend", TRENDS)
def test_it_ranks_as_well_as_the_better_rival_and_beats_a_constant(trend, rng):
    rivals = LogisticRegression(), lightgbm.LGBMClassifier(reg_lambda=10, verbose=-1, n_jobs=1)
    aucs = []
    for _ in range(3):
        train, test = draw(trend, rng)
        ours, *theirs = (
            judged(each.fit(*train).predict_proba(test[0])[:, 1], test)
            for each in (wo.RobustBoostingClassifier(), *rivals)
        )
        constant = judged(np.full(len(test[1]), train[1].mean()), test)[1]
        assert ours[1] < constant * (1.005 if trend == "nothing" else 1)
        aucs.append([ours[0], *(each[0] for each in theirs)])
    ours, *theirs = np.mean(aucs, axis=0)
    assert ours > max(theirs) - 0.03


@pytest.mark.parametrize(
    "options",
    [
        {"uncertainty": wo.Groups()},
        {"uncertainty": wo.Groups(by_label=True)},
        {"uncertainty": wo.Empirical(), "costs": {0: 100}},
        {"uncertainty": wo.Empirical(), "early_stopping": False},
    ],
    ids=["groups", "cells", "costs", "one booster"],
)
def test_whichever_label_is_rare_and_whatever_is_protected(options, rng):
    (X, y), test = draw("one feature", rng, positives=40)
    model = wo.RobustBoostingClassifier(**options)
    model.fit(X, 1 - y, sensitive_features=np.arange(len(y)) % 2)
    auc, loss = judged(model.predict_proba(test[0])[:, 0], test)
    assert auc > (0.81 if model.early_stopping else 0.7)  # The best is 0.85.
    assert loss < judged(np.full(len(test[1]), y.mean()), test)[1] * (
        1 if model.early_stopping else 1.3
    )


def test_the_blend_is_trees_that_obey_constraints_and_can_be_saved(adult, tmp_path):
    rich = adult["income"] == adult["income"].max()
    rows = adult.filter(~rich)[:4000].vstack(adult.filter(rich)[:30])
    X = rows.drop("income")
    model = wo.RobustBoostingClassifier(monotone_constraints={"age": -1, "education_num": 1})
    model.fit(X, rows["income"])
    scores = model.decision_function(adult[:2000])
    assert roc_auc_score(rich[:2000], scores) > 0.85
    np.testing.assert_allclose(model.contributions(adult[:20]).sum(axis=1), scores[:20])
    for name, sign in model.monotone_constraints.items():
        moved = model.decision_function(adult[:2000].with_columns(adult[name][:2000] + 3))
        assert (sign * (moved - scores) >= 0).all()
    wo.save(model, tmp_path / "model")
    assert np.array_equal(wo.load(tmp_path / "model").decision_function(adult[:2000]), scores)


def test_a_rare_class_among_several_does_not_blow_up(rng):
    def draw(n):
        X = rng.normal(size=(n, 4))
        return X, np.where(rng.random(n) < expit(1.5 * X[:, 0] - 7), 2, X[:, 1] > 0)

    X, y = draw(12_000)
    model = wo.RobustBoostingClassifier(num_leaves=8).fit(X, y)
    X, y = draw(60_000)
    assert roc_auc_score(y == 2, model.predict_proba(X)[:, 2]) > 0.75
    assert model.predict_proba(X)[:, 2].max() < 0.9


@pytest.mark.parametrize("uncertainty", ["auto", wo.Classes()], ids=str)
@pytest.mark.parametrize("context", ["times", "clusters"])
def test_held_out_rows_with_no_positive_do_not_set_the_level(context, uncertainty, rng):
    (X, y), test = draw("one feature", rng, positives=35)
    y[6400:] = 0
    given = (
        np.arange(len(y)) if context == "times" else np.where(y, 0, rng.integers(40, size=len(y)))
    )
    with silenced():
        model = wo.RobustBoostingClassifier(uncertainty).fit(X, y, **{context: given})
    probability = model.predict_proba(test[0])[:, 1]
    assert probability.mean() == pytest.approx(y.mean(), rel=0.5)
    assert judged(probability, test)[0] > (0.8 if context == "times" else 0.7)


def test_flags_on_a_dozen_rows_keep_their_signal(rng):
    def draw(n):
        flags = rng.random((n, 12)) < 0.0012
        y = rng.random(n) < expit(7 * flags[:, :5].any(axis=1) - 7.3)
        return np.column_stack([flags, rng.normal(size=n)]), y

    model, (X, y) = wo.RobustBoostingClassifier().fit(*draw(10_000)), draw(100_000)
    assert (
        roc_auc_score(y, model.decision_function(X)) > roc_auc_score(y, X[:, :5].any(axis=1)) - 0.03
    )
