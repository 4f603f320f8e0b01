"""The calibrators, where each row's true chance is known."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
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
    with pytest.raises(wo.InputError, match="needs each row's group"):
        fitted.transform([0.5])
    assert fitted.set_params(without_groups="shared").transform([0.5]) == pytest.approx(usual[2])
    with pytest.warns(wo.WorstoffWarning, match="only values that are new"):
        fitted.transform([0.5] * 3, sensitive_features=np.array([["a", 1]] * 3, dtype=object))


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


class Cautious(LogisticRegression):
    """Nothing but its predictions shows that it has a cut-off of its own."""

    def predict(self, X):
        return self.predict_proba(X)[:, 1] > 0.1


def by_label():
    return wo.RobustLinearClassifier(wo.Groups(by_label=True), l2=1e-3)


def rare_events(rng):
    X, groups = rng.normal(size=(1200, 1)), np.arange(1200) % 2
    return X, X[:, 0] + 2 * groups - 3.5 > rng.logistic(size=1200), {"sensitive_features": groups}


SHAPED = {
    "bare": lambda *_, **__: by_label(),
    "pipelines": lambda *_, **__: make_pipeline(make_pipeline(StandardScaler(), by_label())),
    "search": lambda *_, **__: make_pipeline(
        GridSearchCV(make_pipeline(StandardScaler(), by_label()), {}, cv=2)
    ),
    "frozen": lambda X, y, **groups: FrozenEstimator(by_label().fit(X, y, **groups)),
    "costs": lambda *_, **__: make_pipeline(wo.RobustLinearClassifier(costs={True: 9})),
    "class weights": lambda *_, **__: LogisticRegression(class_weight="balanced"),
    "fixed": lambda *_, **__: FixedThresholdClassifier(LogisticRegression(), threshold=0.1),
    "fixed for the first class": lambda *_, **__: FixedThresholdClassifier(
        LogisticRegression(), threshold=0.9, pos_label=False
    ),
    "tuned": lambda *_, **__: TunedThresholdClassifierCV(by_label(), cv=2),
    "own rule": lambda *_, **__: Cautious(),
}


@pytest.mark.parametrize("make", SHAPED.values(), ids=SHAPED)
def test_shaped_decisions_are_kept_whatever_wraps_them(make, rng):
    X, y, groups = rare_events(rng)
    model = wo.GroupCalibratedClassifier(make(X, y, **groups), cv=2)
    decided = model.fit(X, y, np.ones(1200), **groups).predict(X, **groups)
    scores, odds = model.decision_function(X, **groups), model.predict_proba(X, **groups)[:, 1]
    np.testing.assert_array_equal(decided, model.estimator_.predict(X))
    np.testing.assert_array_equal(decided, scores > 0)
    assert decided.mean() > 2 * np.mean(odds > 0.5)
    for rows in slice(0, None, 2), slice(1, None, 2):
        assert (np.diff(odds[rows][np.argsort(scores[rows])]) > 0).all()


def test_kept_decisions_have_the_inner_score_also_in_a_file(rng, tmp_path):
    X, y, groups = rare_events(rng)
    model = wo.GroupCalibratedClassifier(make_pipeline(StandardScaler(), by_label()), cv=2)
    wo.save(model.fit(X, y, **groups), tmp_path / "model")
    for each in model, wo.load(tmp_path / "model"):
        np.testing.assert_array_equal(
            each.decision_function(X, **groups), model.estimator_.decision_function(X)
        )


def test_weights_reach_the_learner_in_a_search_which_can_then_be_saved(rng, tmp_path):
    X, y = rng.normal(size=(400, 1)), np.arange(400) % 2
    search = GridSearchCV(make_pipeline(StandardScaler(), LogisticRegression()), {}, cv=2)
    model = wo.GroupCalibratedClassifier(search, cv=2).fit(X, y, np.where(y, 1, 9))
    assert model.estimator_.predict_proba([[0]])[0, 1] == pytest.approx(0.1, abs=0.01)
    wo.save(model, tmp_path / "model")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_otherwise_the_score_is_that_of_the_calibrated_probabilities(n_classes, rng):
    X, groups = rng.normal(size=(900, 1)), {"sensitive_features": np.arange(900) % 2}
    y = np.digitize(
        X[:, 0] + np.arange(900) % 2 * 2 + rng.normal(size=900), [1, 2][: n_classes - 1]
    )
    model = wo.GroupCalibratedClassifier(make_pipeline(LogisticRegression())).fit(X, y, **groups)
    scores, odds = model.decision_function(X, **groups), model.predict_proba(X, **groups)
    logits = np.column_stack([0 * scores, scores]) if n_classes == 2 else scores
    np.testing.assert_allclose(softmax(logits, axis=1), odds)
    np.testing.assert_array_equal(model.predict(X, **groups), odds.argmax(axis=1))
    assert model.score(X, y, **groups) > model.estimator_.score(X, y) + 0.05


@pytest.mark.parametrize("truth", [lambda z: 2 - z, lambda z: (z - 2) ** 2 - 1], ids=["falls", "U"])
@pytest.mark.parametrize("n_columns", [1, 2])
def test_no_group_has_its_order_reversed_and_it_keeps_its_level(truth, n_columns, rng):
    groups = rng.integers(4, size=(12_000, n_columns))
    is_odd = (groups == 0).all(axis=1)
    z = rng.normal(size=12_000) + 2 * is_odd
    y = np.where(is_odd, truth(z), z) > rng.logistic(size=12_000)
    calibrator = wo.GroupCalibrator().fit(expit(z), y, sensitive_features=groups)
    odds = calibrator.transform(expit(z), sensitive_features=groups)
    assert odds[is_odd].mean() == pytest.approx(y[is_odd].mean(), abs=0.06)
    grid = expit(np.linspace(-8, 8, 400))
    for group in np.unique(groups, axis=0):
        assert (np.diff(calibrator.transform(grid, sensitive_features=[group] * 400)) > 0).all()


@pytest.mark.parametrize("weight", [None, 0, 1e-9], ids=["cluster", "no weight", "next to none"])
def test_a_group_needs_five_people_not_five_rows(weight, rng):
    groups = np.repeat(["a", "b", "five", "four", "one"], [200, 200, 5, 4, 9])
    is_copy = np.arange(418) > 409
    clusters = {"clusters": np.where(is_copy, 409, np.arange(418))}
    given = clusters if weight is None else {"sample_weight": np.where(is_copy, weight, 1)}
    y = rng.random(418) < np.where(groups == "a", 0.1, 0.9)
    for fewest, kept in (5, 3), (4, 4), (1, 5):
        calibrator = wo.GroupCalibrator(min_group_rows=fewest)
        calibrator.fit([0.5] * 418, y, sensitive_features=groups, **given)
        names = ["a", "b", "five", "four", "one"]
        assert list(calibrator.groups_.columns[0].categories) == names[:kept]
        *own, shared = calibrator.transform([0.5] * 6, sensitive_features=[*names, "new"])
        assert [each != shared for each in own] == [at < kept for at in range(5)]


def test_it_says_so_if_no_group_is_large_enough(rng, tmp_path):
    groups = {"sensitive_features": np.arange(40).reshape(20, 2) // 4}
    with pytest.warns(wo.WorstoffWarning, match="No group has 5 rows"):
        wo.save(wo.GroupCalibrator().fit([0.5] * 20, [0, 1] * 10, **groups), tmp_path / "model")
    assert wo.load(tmp_path / "model").transform([0.5] * 20, **groups).tolist() == [0.5] * 20


CONTAINERS = {
    "pandas": (lambda X: pd.DataFrame(X, columns=["u", "shop", "v"]), "shop"),
    "polars": (lambda X: pl.DataFrame(X, schema=["u", "shop", "v"]), ["shop"]),
    "a frame's position": (pd.DataFrame, [1]),
    "array": (np.asarray, 1),
    "lists": (np.ndarray.tolist, [-2]),
}


@pytest.mark.parametrize(("convert", "columns"), CONTAINERS.values(), ids=CONTAINERS)
def test_groups_in_x_reach_a_scorer_and_are_no_features(convert, columns, rng, tmp_path):
    X, shop = rng.normal(size=(600, 2)), np.arange(600) % 3
    y, table = X[:, 0] + 2 * shop - 2 > rng.logistic(size=600), convert(np.insert(X, 1, shop, 1))
    apart = wo.GroupCalibratedClassifier(LogisticRegression(), cv=2)
    model = clone(apart).set_params(group_columns=columns).fit(table, y)
    odds = apart.fit(X, y, sensitive_features=shop).predict_proba(X, sensitive_features=shop)
    wo.save(model, tmp_path / "model")
    for each in model, wo.load(tmp_path / "model"):
        assert get_scorer("neg_log_loss")(each, table, y) == pytest.approx(-log_loss(y, odds))
    assert wo.robust_scorer()(model, table, y, sensitive_features=y) < 0
    with pytest.raises(wo.InputError, match="group_columns"):
        get_scorer("neg_log_loss")(apart, X, y)


def test_groups_in_x_are_found_by_name_and_must_be_there(loans):
    X, y = loans["region", "debt", "home"], loans["outcome"]
    linear = wo.RobustLinearClassifier(wo.Empirical())
    model = wo.GroupCalibratedClassifier(linear, group_columns=["region", "home"], cv=2).fit(X, y)
    assert model.estimator_.feature_names_in_.tolist() == ["debt"]
    for same in loans, X.to_numpy():
        np.testing.assert_array_equal(model.predict_proba(same), model.predict_proba(X))
    for wrong, message in (X[["debt"]], "group .* in X"), (X["debt", "home"], "lacks .* 'region'"):
        with pytest.raises(wo.InputError, match=message):
            model.predict(wrong)
    with pytest.raises(wo.InputError, match="Leave sensitive_features out"):
        model.predict(X, sensitive_features=X["region"])
    assert model.set_params(without_groups="shared").predict(X[["debt"]]).shape == y.shape
    with pytest.raises(wo.InputError, match="Did you mean 'region'"):
        model.set_params(group_columns="regoin").fit(X, y)


def test_a_file_of_format_1_still_predicts_without_groups():
    path = Path(__file__).parents[1] / "storage/version_1/others/calibrator.zip"
    with pytest.warns(wo.WorstoffWarning, match="gets the shared model"):
        shared = wo.load(path).transform([0.5])
    assert shared == wo.load(path).transform([0.5, 0.5], sensitive_features=[0, "new"])[1]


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
