"""The calibrators, where each row's true chance is known."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import worstoff as wo


def error_left(rng, scores, chances, groups):
    y = rng.random(len(scores)) < chances
    calibrated = (
        wo.GroupCalibrator()
        .fit(scores, y, sensitive_features=groups)
        .transform(scores, sensitive_features=groups)
    )
    return np.abs(calibrated - chances).mean() / np.abs(scores - chances).mean()


@pytest.mark.parametrize(("shift", "tilt", "shared"), [(0.8, 0, 1), (0, 0.5, 1), (0, 0, 0.5)])
def test_shifts_tilts_and_a_shared_curve_are_mended(shift, tilt, shared, rng):
    odds, groups, own = rng.normal(0, 1.5, 20_000), np.arange(20_000) % 200, rng.normal(size=200)
    chances = expit(odds * (shared + tilt * own[groups]) + shift * own[groups])
    assert error_left(rng, expit(odds), chances, groups) < 0.5


def test_each_of_two_columns_is_pooled_on_its_own(rng):
    odds, groups, own = (
        rng.normal(size=20_000),
        rng.integers(100, size=(20_000, 2)),
        rng.normal(0, 0.6, (100, 2)),
    )
    assert (
        error_left(
            rng, expit(odds), expit(odds + own[groups[:, 0], 0] + own[groups[:, 1], 1]), groups
        )
        < 0.35
    )


def test_an_effect_of_two_columns_together_is_found(rng):
    odds, groups = rng.normal(size=8000), rng.integers(2, size=(8000, 2))
    assert (
        error_left(rng, expit(odds), expit(odds + (groups[:, 0] == groups[:, 1]) - 0.5), groups)
        < 0.2
    )


@pytest.mark.parametrize("n_groups", [3, 300, 3000])
def test_scores_are_left_alone_when_nothing_helps(n_groups):
    def is_untouched(seed):
        rng = np.random.default_rng(seed)
        scores, groups = rng.beta(1, 4, 6000), rng.integers(n_groups, size=6000)
        calibrator = wo.GroupCalibrator().fit(
            scores, rng.random(6000) < scores, sensitive_features=groups
        )
        return np.array_equal(calibrator.transform(scores, sensitive_features=groups), scores)

    assert sum(map(is_untouched, range(20))) >= 16


def test_three_classes(rng):
    odds, groups = rng.normal(size=(9000, 3)), np.arange(9000) % 30
    chances, scores = (
        softmax(odds + rng.normal(size=(30, 3))[groups], axis=1),
        softmax(odds, axis=1),
    )
    y = (rng.random((9000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    calibrated = (
        wo.GroupCalibrator()
        .fit(scores, y, sensitive_features=groups)
        .transform(scores, sensitive_features=groups)
    )
    np.testing.assert_allclose(calibrated.sum(axis=1), 1)
    assert np.abs(calibrated - chances).mean() < 0.25 * np.abs(scores - chances).mean()


def test_a_model_that_memorises_random_labels_ends_near_the_base_rate(rng):
    X, y, groups = rng.normal(size=(3000, 3)), rng.random(3000) < 0.3, np.arange(3000) % 10
    model = wo.GroupCalibratedClassifier(DecisionTreeClassifier()).fit(
        X, y, sensitive_features=groups
    )
    assert np.abs(model.predict_proba(X, sensitive_features=groups)[:, 1] - 0.3).max() < 0.06


def test_copies_of_a_row_stay_in_one_fold(rng):
    copies = np.repeat(np.arange(600), 5)
    X, y = rng.normal(size=(600, 3))[copies], (rng.random(600) < 0.3)[copies]
    model = wo.GroupCalibratedClassifier(DecisionTreeClassifier()).fit(X, y, clusters=copies)
    assert np.abs(model.predict_proba(X)[:, 1] - 0.3).max() < 0.12


@pytest.fixture
def fitted(rng):
    groups = pd.DataFrame({"shop": rng.integers(1, 3, 4000), "till": rng.choice(["a", None], 4000)})
    y = rng.random(4000) < 0.1 + 0.4 * (groups["shop"] - 1) + 0.3 * groups["till"].isna()
    return wo.GroupCalibrator().fit(np.full(4000, 0.5), y, sensitive_features=groups)


def test_groups_are_matched_by_name_and_value(fitted):
    usual = fitted.transform(
        [0.5] * 3, sensitive_features={"shop": [1, 2, 9], "till": ["a", None, "z"]}
    )
    assert usual == pytest.approx([0.1, 0.8, 0.45], abs=0.06)
    swapped = pl.DataFrame({"till": ["a", None, "z"], "extra": 0, "shop": ["1", "2", "9"]})
    np.testing.assert_array_equal(fitted.transform([0.5] * 3, sensitive_features=swapped), usual)
    with pytest.raises(wo.InputError, match="needs the columns 'shop', 'till'"):
        fitted.transform([0.5], sensitive_features={"store": [1], "till": ["a"]})
    with pytest.warns(wo.WorstoffWarning, match="No sensitive_features"):
        assert fitted.transform([0.5]) == pytest.approx(usual[2])
    with pytest.warns(wo.WorstoffWarning, match="only values that are new"):
        fitted.transform([0.5] * 10, sensitive_features=np.array([["a", 1]] * 10, dtype=object))


def test_certain_scores_stay_finite_and_others_are_refused(fitted):
    assert np.isfinite(fitted.transform([0, 1], sensitive_features=[[1, "a"], [2, "a"]])).all()
    with pytest.raises(wo.InputError, match="must hold probabilities"):
        wo.GroupCalibrator().fit([1, 7], [0, 1])


@pytest.mark.parametrize(
    "estimator", [None, LogisticRegression(), wo.GameClassifier(max_rounds=2)], ids=repr
)
def test_a_calibrated_model_is_saved_whole_and_holds_no_rows(estimator, fitted, rng, tmp_path):
    X, groups = rng.normal(size=(20_000, 1)), rng.integers(3, size=(20_000, 2))
    y = np.where(X[:, 0] + groups[:, 0] > rng.logistic(size=20_000), "yes", "no")
    model = wo.GroupCalibratedClassifier(estimator, cv=2).fit(X, y, sensitive_features=groups)
    wo.save(model, tmp_path / "model")
    loaded = wo.load(tmp_path / "model")
    assert repr(loaded) == repr(model)
    np.testing.assert_array_equal(
        *(each.predict_proba(X, sensitive_features=groups) for each in (model, loaded))
    )
    assert len(pickle.dumps(loaded.calibrator_)) < 5000
    wo.save(fitted, tmp_path / "alone")
    known = {"sensitive_features": [[2, "a"]]}
    assert wo.load(tmp_path / "alone").transform([0.4], **known) == fitted.transform([0.4], **known)


def test_decisions_that_a_set_has_shaped_are_kept(rng):
    X, groups = rng.normal(size=(2000, 1)), np.arange(2000) % 2
    y, base = (
        X[:, 0] + groups - 3 > rng.logistic(size=2000),
        wo.RobustLinearClassifier(wo.Classes()),
    )
    model = wo.GroupCalibratedClassifier(base).fit(X, y, sensitive_features=groups)
    np.testing.assert_array_equal(
        model.predict(X, sensitive_features=groups), base.fit(X, y).predict(X)
    )


def test_a_handful_of_events_does_no_harm():
    def rise(seed):
        rng = np.random.default_rng(seed)
        scores = expit(rng.normal(-4, 1, 300))
        moved = wo.GroupCalibrator().fit(scores, rng.random(300) < scores).transform(scores)
        return np.mean(
            scores * np.log(scores / moved) + (1 - scores) * np.log((1 - scores) / (1 - moved))
        )

    rises = [rise(seed) for seed in range(100)]
    assert np.count_nonzero(rises) <= 2
    assert max(rises) < 0.03
