"""The audit of groups that are probabilities, against simulations in which the groups are known."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import worstoff as wo
from worstoff.errors import InputError

NAMES = ["p_white", "p_black", "p_asian"]


def simulate(rng, n=30_000, own=0.6, district=0.8):
    """On the logit, Black applicants lose `own`, and everyone `district` times the Black share."""
    shares = pd.DataFrame(rng.dirichlet([0.9, 0.5, 0.3], n), columns=NAMES)
    codes = (rng.random((n, 1)) > shares.cumsum(axis=1).to_numpy()).sum(axis=1).clip(max=2)
    race = pd.Series(np.array(["white", "black", "asian"])[codes])
    chances = expit(1.2 - own * (race == "black") - district * shares.p_black)
    rates = chances.groupby(race).mean()
    return shares, race, rng.random(n) < chances, rates["black"] / rates["white"]


def audited(shares, approved, **options):
    options = {"favorable_label": True, "reference_group": "white"} | options
    return wo.audit(
        options.pop("y_true", None), y_pred=approved, group_probabilities=shares, **options
    )


def test_the_two_estimates_are_the_weighted_rate_and_the_regression(rng):
    shares, _, approved, _ = simulate(rng)
    found = audited(shares, approved).by_group["p_black"]
    weighted = shares.T @ approved / shares.sum()
    fitted = sm.OLS(approved.astype(float), shares).fit(cov_type="HC0")
    rate, ratio = found["favorable_rate"], found["impact_ratio"]
    assert found["rows"] == pytest.approx(shares.p_black.sum())
    assert ratio.weighted == pytest.approx(weighted.p_black / weighted.p_white)
    assert ratio.regression == pytest.approx(fitted.params.p_black / fitted.params.p_white)
    assert rate.low == pytest.approx(fitted.conf_int().loc["p_black", 0])


@pytest.mark.parametrize(("own", "district"), [(0.6, 0.8), (0.8, 0), (0, 1.2), (0.2, -1.2)])
def test_the_range_holds_the_truth_whatever_causes_the_gap(own, district, rng):
    shares, _, approved, truth = simulate(rng, own=own, district=district)
    result = audited(shares, approved, limits=f"impact_ratio>={truth + 0.005}")
    ratio = result.by_group["p_black"]["impact_ratio"]
    assert ratio.low < truth < ratio.high < ratio.low + 0.3
    assert not result.passed


def test_certain_probabilities_give_the_figures_of_known_groups(rng):
    _, race, approved, _ = simulate(rng, 3000)
    scores, repaid = expit(rng.normal(size=3000) + approved), rng.random(3000) < 0.5
    options = {"y_score": scores, "y_true": repaid, "sample_weight": rng.lognormal(0, 0.3, 3000)}
    ours = audited(pd.get_dummies(race), approved, **options).by_group["black"]
    theirs = audited(None, approved, sensitive_features=race, **options).by_group["black"]
    assert {"error", "log_loss", "true_positive_rate", "standardized_mean_difference"} < set(ours)
    for name in set(ours) - {"rows"}:
        own, known = ours[name], theirs[name]
        assert own.estimate == pytest.approx(known.estimate), name
        assert own.high - own.low == pytest.approx(known.high - known.low, rel=0.1), name


@pytest.mark.parametrize(
    ("known", "width"), [("at random", 0.6), ("more if approved", 0.9), ("less if black", 0.6)]
)
def test_known_rows_narrow_the_range_around_the_truth(known, width, rng):
    covered, widths = [], []
    for _ in range(30):
        shares, race, approved, truth = simulate(rng, 10_000, district=1.5)
        factor = {
            "at random": 1,
            "more if approved": 0.5 + approved,
            "less if black": 1 - 0.5 * (race == "black"),
        }
        some = race.where(rng.random(len(race)) < 0.3 * factor[known])
        wide, narrow = (
            audited(shares, approved, sensitive_features=each).by_group["p_black"]["impact_ratio"]
            for each in (None, some)
        )
        covered.append(narrow.low < truth < narrow.high)
        widths.append((narrow.high - narrow.low) / (wide.high - wide.low))
    assert np.mean(covered) >= 0.86
    assert np.mean(widths) < width


def test_known_rows_overrule_a_range_that_they_refute(rng):
    shares, race, approved, truth = simulate(rng, own=1.5, district=-1.7)
    assert audited(shares, approved).by_group["p_black"]["impact_ratio"].low > truth
    some = race.where(rng.random(len(race)) < 0.1)
    ratio = audited(shares, approved, sensitive_features=some).by_group["p_black"]["impact_ratio"]
    assert ratio.low < truth < ratio.high


def test_groups_known_only_for_the_approved_leave_the_range_as_it_is(rng):
    shares, race, approved, _ = simulate(rng, 5000)
    found = [
        audited(shares, approved, sensitive_features=each).by_group["p_black"]["impact_ratio"]
        for each in (None, race.where(approved))
    ]
    assert (found[0].low, found[0].high) == (found[1].low, found[1].high)


def test_a_few_known_refusals_do_not_pass_for_many(rng):
    for _ in range(40):
        shares, race, approved, truth = simulate(rng, 3000, own=1)
        some = race.where(approved | (rng.random(3000) < 0.005))
        assert (
            audited(shares, approved, sensitive_features=some)
            .by_group["p_black"]["impact_ratio"]
            .low
            < truth + 0.02
        )


def test_probabilities_that_say_nothing_pass_no_limit(rng):
    shares = pd.DataFrame({"white": [0.7] * 2000, "black": [0.3] * 2000})
    result = audited(shares, rng.random(2000) < 0.7, limits="impact_ratio>=0.5")
    assert not result.passed
    assert "say little" in result.to_dict()["notes"][0]


def test_a_limit_on_errors_is_on_the_worst_group_and_not_on_all_rows(rng):
    shares, race, _, _ = simulate(rng)
    y = rng.random(len(race)) < 0.5
    decided = y ^ (rng.random(len(y)) < np.where(race == "asian", 0.4, 0.05))
    result = wo.audit(
        y, y_pred=decided, group_probabilities=shares, limits=["overall_error<=0.3", "error<=0.3"]
    )
    assert [each.passed for each in result.limits] == [True, False]
    assert result.worst_group().group == "p_asian"
    with pytest.raises(InputError, match="no figure 'accuracy'"):
        wo.audit(y, y_pred=decided, group_probabilities=shares, limits="accuracy>=0.7")


def test_a_gain_on_all_rows_is_no_verdict_on_the_groups(rng):
    shares, race, _, _ = simulate(rng)
    y, draws = rng.random((2, len(race)))
    errors = {"y_pred": np.where(race == "asian", 0.5, 0.02), "baseline_pred": 0.2}
    outputs = {name: (y < 0.5) ^ (draws < rate) for name, rate in errors.items()}
    result = wo.audit(y < 0.5, group_probabilities=shares, **outputs)
    assert result.comparison("error").overall.verdict == "better"
    assert result.verdict is None
    assert "No verdict" in repr(result)


def test_rows_with_no_probabilities_are_an_unknown_group(rng):
    shares, _, approved, _ = simulate(rng, 3000)
    expected = audited(shares[100:], approved[100:]).by_group["p_black"]["impact_ratio"]
    shares[:100] = np.nan
    found = audited(shares, approved).by_group
    assert (found[None]["rows"], found[None]["favorable_rate"].estimate) == (
        100,
        pytest.approx(approved[:100].mean()),
    )
    assert "unknown" in found[None]["impact_ratio"].reason
    assert found["p_black"]["impact_ratio"].low == pytest.approx(expected.low)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda shares: shares.iloc[:, :2], {}, "adds up to .* a column for every group"),
        (lambda shares: 100 * shares, {}, "Divide percentages"),
        (lambda shares: shares.p_black, {}, "at least two"),
        (lambda shares: shares.assign(p_black=np.nan), {}, "only some of its values in row 1"),
        (lambda shares: shares - [1, -1, 0], {}, "negative"),
        (lambda shares: shares, {"reference_group": "whit"}, "Did you mean 'p_white'"),
        (lambda shares: shares, {"sensitive_features": ["f", "m"] * 50}, "It has 'f', 'm'"),
        (lambda shares: shares, {"controls": range(100)}, "cannot be used with"),
    ],
)
def test_bad_input_names_its_cause(change, options, message, rng):
    shares, _, approved, _ = simulate(rng, 100)
    with pytest.raises(InputError, match=message):
        audited(change(shares), approved, **options)
