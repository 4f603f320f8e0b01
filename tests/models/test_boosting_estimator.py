"""The options, outputs and messages of the boosting estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV

import worstoff as wo

Classifier, Regressor = wo.RobustBoostingClassifier, wo.RobustBoostingRegressor


@pytest.fixture
def X(rng):
    return pd.DataFrame(rng.normal(size=(600, 3)), columns=["u", "v", "w"])


def test_a_table_needs_no_preparation_and_its_container_does_not_matter(loans):
    features, outputs = loans.drop("outcome", "region"), []
    for convert in (lambda part: part), (lambda part: part.to_pandas()):
        model = Classifier(wo.Groups(by_label=True))
        model.fit(
            convert(features),
            convert(loans["outcome"]),
            sensitive_features=convert(loans["region"]),
        )
        outputs.append(model.decision_function(convert(loans)))
    np.testing.assert_array_equal(*outputs)
    np.testing.assert_array_equal(model.decision_function(loans.reverse())[::-1], outputs[0])
    assert model.predict(loans[:0]).shape == (0,)
    assert model.feature_names_in_.tolist() == ["debt", "home", "opened", "insured"]
    assert model.feature_importances_.argmax() == 0


@pytest.mark.parametrize("early_stopping", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3, None])
def test_contributions_add_up_to_the_score(n_classes, early_stopping, X):
    X["w"] = 0
    y = X["u"] * (1 + X["v"] ** 2)
    if n_classes:
        model = Classifier(wo.Classes(), early_stopping=early_stopping)
        scores = model.fit(X, np.digitize(y, [1, 2][: n_classes - 1])).decision_function(X)
    else:
        model = Regressor(early_stopping=early_stopping)
        scores = model.fit(X, y).predict(X)
    shares = model.contributions(X)
    np.testing.assert_allclose(shares.sum(axis=-1), scores, atol=1e-8)
    assert not shares[..., 2].any()


@pytest.mark.parametrize("uncertainty", [wo.Classes(), wo.ChiSquareBall(0.05)], ids=repr)
def test_monotone_constraints_hold_for_decisions_and_probabilities(uncertainty, X):
    y = X["u"] + 2 * np.sin(4 * X["u"]) - X["v"] > 1.5
    line = pd.DataFrame({"u": np.linspace(-3, 3, 200), "v": 0, "w": 0})
    free = Classifier(uncertainty).fit(X, y)
    bound = Classifier(uncertainty, monotone_constraints={"u": 1}).fit(X, y)
    assert np.diff(free.decision_function(line)).min() < 0
    for scores in bound.decision_function(line), bound.predict_proba(line)[:, 1]:
        assert np.diff(scores).min() >= 0
        assert scores[-1] > scores[0]


def test_the_seed_fixes_the_model(X):
    scores = [
        Classifier(wo.Classes(), random_state=seed, subsample=0.7)
        .fit(X, X["u"] * X["v"] > 0.5)
        .decision_function(X)
        for seed in (1, 1, 2)
    ]
    assert np.array_equal(scores[0], scores[1])
    assert not np.array_equal(scores[0], scores[2])


def test_without_early_stopping_there_is_one_booster_of_the_given_length(X):
    model = Classifier(wo.Classes(), early_stopping=False, n_estimators=7).fit(X, X["u"] > 0.5)
    (booster,) = model.forest_.boosters
    assert booster.num_trees() == model.n_iter_ == 7
    assert model.baseline_ is None
    assert model.selection_.plain_risk is None


def test_auto_says_what_it_chose(X):
    y = X["u"] > X["u"].quantile(0.8)
    model = Classifier().fit(X, y)
    assert (model.uncertainty_, model.loss_) == (wo.ChiSquareBall(0.002), "log_loss")
    assert 0.2 < wo.worst_case(y, model.uncertainty_).risk < 0.22


@pytest.mark.parametrize("routing", [False, True])
def test_groups_arrive_through_a_grid_search(routing, X):
    model = Classifier(wo.Groups(), n_estimators=5)
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(
            model, {"uncertainty__by_label": [False, True]}, cv=2, error_score="raise"
        )
        search.fit(X, X["u"] > 0, sensitive_features=X["v"] > 0)
    assert search.best_score_ > 0.9


@pytest.mark.filterwarnings("ignore:Column 'email' is of next to no use")
def test_a_fitted_model_holds_no_rows(rng):
    def pickled(n):
        X = pd.DataFrame(
            {"u": rng.normal(size=n), "email": [f"person{i}@example.org" for i in range(n)]}
        )
        model = Classifier(wo.Groups(by_label=True), n_estimators=5, num_leaves=2)
        model.fit(X, X["u"] > 0, sensitive_features=rng.integers(2, size=n))
        whole, sums = pickle.dumps(model), model.schema_.fingerprint.sums
        assert b"example.org" not in whole
        assert len(sums) <= n / 20  # Each adds up 20 rows, so only they may grow.
        return len(whole) - len(pickle.dumps(sums))

    assert pickled(20_000) < 1.2 * pickled(1000)


@pytest.mark.parametrize("values", [list(map(str, range(200))), ["same"] * 200], ids=["ids", "one"])
def test_a_table_with_nothing_to_learn_from_gives_a_constant(values):
    with pytest.warns(wo.WorstoffWarning) as caught:
        model = Classifier().fit(pd.DataFrame({"text": values}), [0, 1] * 100)
    assert "is a constant" in str(caught[-1].message)
    assert ("'text' is of next to no use" in str(caught[0].message)) == (values[0] == "0")
    np.testing.assert_allclose(model.predict_proba(pd.DataFrame({"text": ["new"]})), 0.5)


def test_a_group_with_one_class_fits(X):
    y, groups = X["u"] > 0, np.where((X["u"] > 0) & (X["v"] > 1), "all positive", "rest")
    assert (
        Classifier(wo.Groups(by_label=True)).fit(X, y, sensitive_features=groups).score(X, y) > 0.97
    )


def test_a_users_own_set_needs_only_bind(X):
    class WorstHalf(wo.UncertaintySet):
        def bind(self, sample):
            return wo.CVaR(0.5).bind(sample)

    ours, theirs = (
        Regressor(each).fit(X, X["u"] ** 2).predict(X) for each in (WorstHalf(), wo.CVaR(0.5))
    )
    np.testing.assert_array_equal(ours, theirs)


def test_a_tail_of_the_error_rate_is_said_to_gain_nothing(X):
    with pytest.warns(wo.WorstoffWarning, match="depends only on the overall error"):
        Classifier(wo.CVaR(0.5), loss="error").fit(X, X["u"] > 0)


def test_progress_goes_to_standard_error_only_if_asked(X, capfd):
    Classifier().fit(X, X["u"] > 0)
    assert capfd.readouterr() == ("", "")
    Classifier(verbose=True).fit(X, X["u"] > 0)
    out, err = capfd.readouterr()
    assert not out
    assert "Robust model" in err


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Classifier(wo.Groups()), "Pass sensitive_features"),
        (Regressor(wo.Classes()), "needs class labels"),
        (Classifier("groups"), "must be a set"),
        (Classifier(wo.CVaR(2)), "alpha must be"),
        (Classifier(loss="logloss"), "Did you mean 'log_loss'"),
        (Classifier(num_leaves=1), "num_leaves must be a whole number"),
        (Classifier(monotone_constraints={"det": 1}), "Did you mean 'debt'"),
        (Classifier(monotone_constraints={"home": 1}), "holds categories"),
        (Classifier(monotone_constraints=[1]), "for each of the 2 features"),
    ],
)
def test_bad_options_are_named(model, message, loans):
    with pytest.raises(wo.InputError, match=message):
        model.fit(loans["debt", "home"], loans["insured"])
