import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import worstoff as wo


@pytest.fixture
def sites(rng):
    X, site = rng.normal(size=(600, 2)), np.repeat(["a", "b", "c"], [400, 100, 100])
    slopes = {"a": [2, 0], "b": [0, 2], "c": [-1, 1]}
    return X, np.sum(X * [slopes[each] for each in site], axis=1) + rng.normal(size=600), site


@pytest.mark.parametrize("learner", [None, LogisticRegression(), Ridge()], ids=str)
@pytest.mark.parametrize("by_adversary", [True, False])
def test_regret_per_round_falls_towards_zero(learner, by_adversary, sites, rng):
    X, y, site = sites
    mixtures = None if by_adversary else rng.dirichlet([0.3, 1, 1], 150)
    game = wo.DomainGame(learner, max_rounds=150)
    game.fit(
        X, y if isinstance(learner, Ridge) else y > 0, sensitive_features=site, mixtures=mixtures
    )
    per_round = np.array([each["regret"] / each["round"] for each in game.history_])
    assert 0 < per_round[149] < per_round[39] / 2 < per_round[9] / 4
    assert per_round[149] < 0.05 * game.history_[-1]["loss"]


def test_regret_is_measured_against_least_squares_in_hindsight(sites):
    X, y, site = sites
    game = wo.DomainGame(Ridge()).fit(X, y, sensitive_features=site, mixtures=[])
    met = 0
    for name in "bcb":
        met += np.mean((game.predict(X) - y)[site == name] ** 2)
        game.play({name: 1})
    roots = np.sqrt(np.select([site == "b", site == "c"], [2, 1]) / 100)
    _, (best,), *_ = np.linalg.lstsq(np.column_stack([X, np.ones(600)]) * roots[:, None], y * roots)
    assert game.regret_ == pytest.approx(met - best)


def test_against_the_adversary_the_model_nears_the_minimax_one(sites):
    X, y, site = sites
    labels = np.where(y > 0, "up", "down")
    model = wo.DomainGame(max_rounds=100).fit(X, labels, sensitive_features=site).current_model()
    losses = -np.log(model.predict_proba(X)[np.arange(600), (y > 0).astype(int)])
    value = wo.RobustLinearClassifier().fit(X, labels, sensitive_features=site).certificate_.upper
    assert wo.worst_case(losses, wo.Groups(), sensitive_features=site).risk == pytest.approx(
        value, abs=0.01
    )
    assert set(model.predict(X)) == {"up", "down"}


@pytest.mark.parametrize(
    ("mixture", "message"),
    [({"d": 1}, "not an environment"), ([1, 1], "each of the 3"), ([1, -1, 1], "none negative")],
)
def test_a_bad_mixture_is_named_and_costs_no_round(mixture, message, sites):
    game = wo.DomainGame(Ridge(), max_rounds=1).fit(*sites[:2], sensitive_features=sites[2])
    with pytest.raises(wo.InputError, match=message):
        game.play(mixture)
    assert len(game.history_) == 1


def test_pandas_mixtures_are_matched_by_name(sites):
    table = pd.DataFrame({"c": [0.9], "a": [0.1]})
    game = wo.DomainGame(Ridge()).fit(*sites[:2], sensitive_features=sites[2], mixtures=table)
    game.play(table.iloc[0])
    assert [each["mixture"].tolist() for each in game.history_] == [[0.1, 0, 0.9]] * 2
