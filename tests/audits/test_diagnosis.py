"""AUC, the user's metrics, parity, flags, slices, the tail, overlapping groups and limits."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn import metrics

import worstoff as wo
from worstoff.audits import shards
from worstoff.audits.metrics import auc


@pytest.mark.parametrize("block", [auc.BLOCK, 70])
def test_auc_equals_scikit_learns_with_ties_and_weights(block, rng, monkeypatch):
    monkeypatch.setattr(auc, "BLOCK", block)
    y, groups, weights = (
        rng.integers(2, size=900),
        rng.choice(4, 900, p=[0.7, 0.1, 0.1, 0.1]),
        rng.uniform(0.1, 2, 900),
    )
    y[groups == 3], scores = 1, rng.integers(12, size=900) + 2 * y
    result = wo.audit(y, scores, threshold=7, sensitive_features=groups, sample_weight=weights)
    assert result.overall["auc"].estimate == pytest.approx(
        metrics.roc_auc_score(y, scores, sample_weight=weights)
    )
    for group in range(3):
        rows = groups == group
        expected = metrics.roc_auc_score(y[rows], scores[rows], sample_weight=weights[rows])
        assert result.by_group[group]["auc"].estimate == pytest.approx(expected)
    assert result.by_group[3]["auc"].reason == "the rows have only one label"


def test_the_aucs_interval_covers_without_being_wide(rng):
    y = rng.random(60_000) < 0.3
    found = wo.audit(
        y, rng.normal(size=60_000) + y, sensitive_features=np.arange(60_000) % 300
    ).by_group.values()
    estimates, lows, highs = np.array(
        [[each["auc"].estimate, each["auc"].low, each["auc"].high] for each in found]
    ).T
    assert np.mean((lows < 0.76025) & (highs > 0.76025)) > 0.93
    assert np.mean(highs - lows) < 1.25 * 3.92 * estimates.std()


def test_the_users_own_metrics(rng):
    y, groups = rng.choice(["no", "yes"], 600), np.append(np.arange(597) % 2, [2, 2, 2])
    said = np.where(rng.random(600) < 0.05 + 0.9 * groups, rng.choice(["no", "yes"], 600), y)
    own = {
        "f1": lambda truth, said: metrics.f1_score(truth, said, pos_label="yes"),
        "own_loss": metrics.zero_one_loss,
    }
    result = wo.audit(y, y_pred=said, sensitive_features=groups, metrics=own)
    assert result.by_group[1]["f1"].estimate == pytest.approx(
        own["f1"](y[groups == 1], said[groups == 1])
    )
    theirs, ours = result.by_group[1]["own_loss"], result.by_group[1]["error"]
    assert theirs.high - theirs.low == pytest.approx(ours.high - ours.low, rel=0.8)
    assert result.by_group[2]["f1"].high == np.inf
    assert result.by_group[1]["f1"].flagged
    assert result.worst_group("own_loss").observed > 0.3
    assert "F1" in result.to_html()
    with pytest.raises(wo.InputError, match="'mean_squared_error' failed"):
        wo.audit(y, y_pred=said, metrics=[metrics.mean_squared_error])


def test_parity_of_two_groups():
    y = np.tile(np.repeat([0, 1], 500), 2)
    said = np.tile(np.arange(500), 4) < np.repeat([50, 400, 200, 450], 500)
    parity = wo.audit(y, y_pred=said * 1, sensitive_features=np.repeat(["a", "b"], 1000)).parity
    expected = [0.2, 0.45 / 0.65, 0.3, 0.25, 0.1]
    assert [each.estimate for each in parity.values()] == pytest.approx(expected)
    assert all(each.low < each.estimate < each.high < each.low + 0.25 for each in parity.values())


def test_no_disparity_is_invented(rng):
    perfect = wo.audit([0, 0, 0, 1], y_pred=[0, 0, 0, 1], sensitive_features=list("aabb")).parity
    assert perfect["equalized_odds_difference"].estimate == 0
    silent = wo.audit([0, 1, 0, 1], y_pred=[0] * 4, sensitive_features=list("aabb")).parity
    assert silent["demographic_parity_difference"].estimate == 0
    assert silent["demographic_parity_ratio"].reason == "no row is predicted positive"
    alike = wo.audit(
        rng.integers(2, size=20_000),
        rng.random(20_000),
        sensitive_features=np.arange(20_000) % 1000,
    )
    difference = alike.parity["demographic_parity_difference"]
    assert difference.low == 0 <= difference.estimate < 0.15 < 0.6 < difference.observed


def population(rng, n=4000):
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "home": rng.choice(["own", "rent", "none"], n),
            "noise": rng.normal(size=n),
        }
    )
    return X, rng.normal(0, 1.5, n), rng.logistic(size=n), rng.integers(15, size=n)


def test_with_no_real_difference_few_audits_flag_anything():
    def flags(seed):
        X, odds, noise, groups = population(np.random.default_rng(seed), 1500)
        return wo.audit(odds > noise, expit(odds), sensitive_features=groups, X=X).flagged

    assert sum(map(flags, range(80))) <= 5


def test_a_planted_group_is_flagged_alone(rng):
    _, odds, noise, groups = population(rng)
    result = wo.audit(odds * (groups != 4) > noise, expit(odds), sensitive_features=groups)
    assert [group for group, found in result.by_group.items() if found["auc"].flagged] == [4]
    assert "1 group flagged" in repr(result)
    found = result.by_group[4]["error"]
    assert (
        found.joint_low < found.low < found.shrunk < found.estimate < found.high < found.joint_high
    )


@pytest.mark.parametrize("kind", ["loss", "score too low"])
def test_a_planted_slice_is_found_and_named(kind, rng):
    X, odds, noise, _ = population(rng, 20_000)
    inside = (X["age"] <= 29) & (X["home"] == "none")
    truth = np.where(inside, -odds if kind == "loss" else odds + 1.5, odds)
    first = next(
        each for each in wo.audit(truth > noise, expit(odds), X=X).slices if each.kind == kind
    )
    assert sorted(first.rule.split(" and ")) == ["age <= 29", "home is none"]
    assert first.share == pytest.approx(inside.mean(), abs=0.01)
    values = (truth > noise) != (odds > 0) if kind == "loss" else (truth > noise) - expit(odds)
    assert first.value.low < values[inside].mean() < first.value.high


def test_a_slice_cannot_be_confirmed_by_copies_of_the_rows_that_found_it(rng):
    X, odds, noise, _ = population(rng, 200)
    copies = np.repeat(np.arange(200), 40)
    arguments = (odds > noise)[copies], expit(odds)[copies]
    assert wo.audit(*arguments, X=X.iloc[copies]).slices
    assert not wo.audit(*arguments, X=X.iloc[copies], clusters=copies).slices


def test_the_tail_curve_is_the_cvar_and_covers_the_truth(rng):
    residuals, weights = np.sqrt(rng.exponential(size=5000)), rng.uniform(1, 2, 5000)
    tail = wo.audit(residuals, y_pred=np.zeros(5000), sample_weight=weights).tail
    expected = [
        wo.worst_case(residuals**2, wo.CVaR(share), sample_weight=weights).risk
        for share in tail.shares
    ]
    assert tail.estimate == pytest.approx(expected)
    assert np.all((tail.low < 1 - np.log(tail.shares)) & (1 - np.log(tail.shares) < tail.high))


def test_overlapping_groups_are_each_columns_own_and_rows_count_once(rng):
    y, scores = rng.integers(2, size=800), rng.random(800)
    columns = {"sex": rng.choice(["f", "m"], 800), "town": rng.choice(["f", "Ayr"], 800)}
    both = wo.audit(y, scores, sensitive_features=columns, overlapping=True)
    for name, column in columns.items():
        alone = wo.audit(y, scores, sensitive_features=column)
        for ours, theirs in (
            (both.by_group[name, "f"], alone.by_group["f"]),
            (both.overall, alone.overall),
        ):
            assert [ours[each].high for each in ("error", "auc")] == pytest.approx(
                [theirs[each].high for each in ("error", "auc")]
            )
    assert "town: Ayr" in repr(both)
    assert "800 rows, in 4 groups by sex or town" in repr(both)


@pytest.mark.parametrize(
    ("limit", "rule", "passed"),
    [
        ("error<=0.35", "estimate", True),
        ("error <= 25%", "estimate", False),
        ("error<=0.25", "proven", True),
        ("error<=0.35", "possible", False),
        ("overall_error<=0.25", "estimate", True),
        ("demographic_parity_ratio>=0.8", "estimate", False),
        ("true_positive_rate>=0", "proven", False),
    ],
)
def test_limits(limit, rule, passed):
    said = np.tile(np.arange(100), 2) < np.repeat([10, 30], 100)
    groups = np.repeat(["a", "b"], 100)
    result = wo.audit(
        [False] * 200, y_pred=said, sensitive_features=groups, limits=limit, limit_rule=rule
    )
    assert result.passed == passed
    assert ("Limit kept" if passed else "Limit broken") in repr(result)


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("error<0.2", "cannot be read"),
        ("eror<=0.2", "Did you mean 'error'"),
        ("auc<=0.7", "needs >="),
        ("error<=20", "is a share"),
    ],
)
def test_a_bad_limit_is_named(limit, message):
    with pytest.raises(wo.InputError, match=message):
        wo.audit([0, 1], [0.2, 0.7], limits=[limit])


def test_a_perfect_score_gets_no_flag(rng):
    y = rng.random(600) < 0.5
    result = wo.audit(y, 0.6 * y + 0.4 * rng.random(600), sensitive_features=np.arange(600) % 3)
    assert not result.flagged
    assert 0.98 < result.overall["auc"].low < result.overall["auc"].estimate == 1


def test_a_metric_of_unknown_direction_names_no_worst_group(rng):
    y, groups = rng.normal(size=300), np.arange(300) % 3
    own = dict.fromkeys(["MAE", "mine"], lambda truth, said: np.abs(truth - said).mean())
    result = wo.audit(y, y_pred=y * (groups != 1), sensitive_features=groups, metrics=own)
    assert result.worst_group("MAE").group == 1
    with pytest.raises(wo.InputError, match="greater_is_better"):
        result.worst_group("mine")


def test_a_long_table_gives_the_same_figures_in_stretches(rng, monkeypatch):
    X, groups = rng.integers(4, size=(3000, 2)), np.sort(rng.integers(3, size=3000))
    scores, weights = rng.random((2, 3000))
    y = rng.random(3000) < np.where(X[:, 0] == 3, 1 - scores, scores)
    options = {"sensitive_features": groups, "sample_weight": weights, "X": sparse.csr_array(X)}
    whole = wo.audit(y, scores, **options)
    monkeypatch.setattr(shards, "ROWS_AT_ONCE", 700)
    cut = wo.audit(y, scores, **options)
    assert repr(cut) == repr(whole)
    assert cut.slices[0].rule == "x0 > 2"
    expected = metrics.log_loss(y, scores, sample_weight=weights)
    assert cut.overall["log_loss"].estimate == pytest.approx(expected)
    assert cut.by_group[1]["log_loss"].low == pytest.approx(whole.by_group[1]["log_loss"].low)
