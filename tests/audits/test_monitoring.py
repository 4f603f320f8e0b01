import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, hypergeom

import worstoff as wo
from worstoff.audits.monitoring.budget import (
    POOLED,
    SHARES,
    AlarmBudget,
    group_shares,
    windows_within,
)
from worstoff.audits.monitoring.contrast import Contrast


def new_log(periods=10, groups=4, rows=300, seed=0):
    """Calibrated scores that follow `x`, and groups that never change."""
    rng = np.random.default_rng(seed)
    period, group = np.divmod(np.arange(periods * groups * rows) // rows, groups)
    log = pd.DataFrame({"period": period + 1, "group": np.array([*"abcdefghijklmnopqrst"])[group]})
    log["x"], log["luck"] = rng.normal(size=len(log)), rng.random(len(log))
    log["score"] = 1 / (1 + np.exp(-2 * log.x))
    log["y"], log["pred"] = (rng.random(len(log)) < log.score) * 1.0, (log.x > 0) * 1
    return log


def watch(log, score=False, **options):
    options = {"y_pred": log.pred, "sensitive_features": log.group, **options}
    return wo.monitor(log.y, log.score if score else None, periods=log.period, **options)


def raised(result, *metrics):
    return [
        (a.period, a.group, a.metric) for a in result.alarms if a.metric in (metrics or [a.metric])
    ]


def later(log, period, group=None):
    return (log.period >= period) & (log.group == (group or log.group))


@pytest.mark.parametrize(
    "table", [(330, 900, 900, 3600), (8, 300, 4, 6000), (5, 10, 3, 200), (300, 300, 5700, 6000)]
)
def test_the_p_value_is_the_mid_p_value_of_fishers_test(table):
    hits, rows, earlier_hits, earlier = table
    found = Contrast(*np.array([[earlier_hits / earlier], [hits / rows], [earlier], [rows]]))
    tails = hypergeom.sf([hits - 1, hits], rows + earlier, hits + earlier_hits, rows)
    assert found.p_values()[0] == pytest.approx(tails.mean(), rel=0.04, abs=0)


def level_and_chance(period, rows, before, after):
    """Of the test of errors in three periods, for one of 20 groups, summed over every table."""
    level = AlarmBudget(0.05, 24).of_period(period - 1) * SHARES["errors"] * (1 - POOLED) / 20
    level *= windows_within(period - 1)[1][2]
    sizes, rates = [rows * (period - 3), rows * 3], [before, after]
    old, new = np.meshgrid(
        *map(np.arange, binom.ppf(1e-10, sizes, rates), 1 + binom.isf(1e-10, sizes, rates))
    )
    tables = Contrast(*np.broadcast_arrays(old / sizes[0], new / sizes[1], *sizes))
    chances = binom.pmf(old[0], sizes[0], before), binom.pmf(new[:, 0], sizes[1], after)
    return level, chances[1] @ (tables.p_values() < level) @ chances[0]


@pytest.mark.parametrize(
    ("rows", "rate", "least"), [(5, 0.3, 0.4), (100, 0.01, 0.4), (30, 0.7, 0.8), (300, 0.5, 0.95)]
)
def test_the_tests_use_most_of_their_levels_and_no_more(rows, rate, least):
    levels, chances = np.sum([level_and_chance(at, rows, rate, rate) for at in range(4, 25)], 0)
    assert least < chances / levels <= 1


@pytest.mark.parametrize("start", [7, 8, 10, 13, 17, 22, 23, 60])
def test_one_test_alone_nearly_has_the_power_that_is_wanted_at_the_noisiest_rate(start):
    assert level_and_chance(start + 2, 300, 0.5, 0.6)[1] > 0.89


@pytest.mark.parametrize("horizon", [2, 5, 8, 10, 13, 24, 365])
def test_any_periods_in_a_row_spend_at_most_the_budget(horizon):
    spent = [0] + [AlarmBudget(0.05, horizon).of_period(at) for at in range(1, 3 * horizon)]
    assert np.convolve(spent, np.ones(horizon), "valid").max() == pytest.approx(0.05)
    assert spent[-1] == spent[horizon] > 0
    assert sum(SHARES.values()) == pytest.approx(1) == windows_within(horizon)[1].sum()


def test_a_groups_share_follows_only_from_both_sides_together():
    rows, level = np.full((1, 5), 900.0), np.array([[0.35, 0.3, 0.3, 0.3, 0.3]])
    apart = np.array([[0.05, 0, -0.1, 0, 0]])
    shares = group_shares(Contrast(level, level, rows, rows), rows > 0)
    assert shares == pytest.approx(
        group_shares(Contrast(level - apart, level + apart, rows, rows), rows > 0)
    )
    assert shares.sum() == pytest.approx(1)
    assert shares[0, 0] > 0.5


def test_a_noisier_rate_gets_a_larger_share_and_no_group_goes_without():
    rows, level = np.full((1, 5), 900.0), np.array([[0, 0.2, 0.5, 0.8, 1]])
    (shares,) = group_shares(Contrast(level, level, rows, rows), rows > 0)
    assert shares[2] > 2 * max(shares[1], shares[3])
    assert shares.min() > 0.05


def test_figures_are_those_of_pandas():
    log = new_log(periods=4)
    log.loc[log.luck < 0.3, "y"], log["weight"] = np.nan, 1 + log.luck
    options = {"favorable_label": 0, "reference_group": "b", "sample_weight": log.weight}
    frame = watch(log, score=True, **options).to_frame().set_index(["metric", "period", "group"])

    def mean(values):
        sums = pd.DataFrame({"top": values * log.weight, "bottom": values.notna() * log.weight})
        sums = sums.groupby([log.period, log.group]).sum()
        return sums.top / sums.bottom

    rate, wrong = mean(1 - log.pred), (log.y - log.pred).abs()
    expected = {
        "rows": log.groupby(["period", "group"]).size(),
        "outcomes": log.groupby(["period", "group"]).y.count(),
        "favorable_rate": rate,
        "impact_ratio": rate.div(rate.xs("b", level="group"), level="period"),
        "error": mean(wrong),
        "false_negative_rate": mean(wrong.where(log.y == 1)),
        "calibration_bias": mean(log.score - log.y),
    }
    for name, values in expected.items():
        assert frame.estimate[name].to_numpy() == pytest.approx(values.to_numpy()), name


def test_ratios_and_their_intervals_are_the_audits_and_skip_unknown_groups():
    log = new_log(periods=2).replace({"group": {"d": "unknown"}})
    log.loc[log.group == "unknown", "pred"] = 1
    frame = (
        watch(log, favorable_label=1).to_frame().query("metric == 'impact_ratio' and period == 2")
    )
    last = log[log.period == 2]
    audited = wo.audit(None, y_pred=last.pred, sensitive_features=last.group, favorable_label=1)
    for row in frame.itertuples():
        theirs = audited.by_group[row.group]["impact_ratio"]
        expected = theirs.estimate, theirs.low, theirs.high
        assert (row.estimate, row.low, row.high) == pytest.approx(expected, nan_ok=True)
    assert frame.estimate.isna().tolist() == [False, False, False, True]


def test_drift_is_the_stability_index_of_the_first_periods_deciles():
    log = new_log(periods=3)
    log["x"] += 0.4 * later(log, 3)
    first, last = (log.x[log.period == each] for each in (1, 3))
    edges = [-np.inf, *np.quantile(first, np.arange(1, 10) / 10, method="inverted_cdf"), np.inf]
    old, new = (
        pd.cut(each, edges).value_counts(normalize=True, sort=False) for each in (first, last)
    )
    frame = watch(log, X=log[["x"]]).to_frame("overall").query("metric == 'drift:x'")
    assert frame.estimate.iloc[[0, 2]].tolist() == pytest.approx(
        [0, ((new - old) * np.log(new / old)).sum()]
    )


def test_a_lasting_change_gives_one_alarm_with_its_figures():
    log = new_log(periods=14)
    log.loc[later(log, 6, "b") & (log.luck < 0.5), "pred"] = 0
    (alarm,) = wo.monitor(
        None, y_pred=log.pred, sensitive_features=log.group, periods=log.period
    ).alarms
    own = log[log.group == "b"]
    assert (alarm.period, alarm.window_start, alarm.group, alarm.metric) == (
        6,
        6,
        "b",
        "selection_rate",
    )
    assert (alarm.rows_before, alarm.rows_after) == (1500, 300)
    assert alarm.before == pytest.approx(own.pred[own.period < 6].mean())
    assert alarm.after == pytest.approx(own.pred[own.period == 6].mean())


def test_a_rise_of_ten_points_is_found_within_three_periods_however_late():
    log, rng, found = new_log(periods=42, groups=6), np.random.default_rng(1), 0
    for start in [7, 40] * 5:
        some = log[log.period < start + 3]
        is_wrong = rng.random(len(some)) < 0.2 + 0.1 * later(some, start, "c")
        alarms = raised(watch(some.assign(y=some.pred ^ is_wrong)), "error")
        found += any(group == "c" and period >= start for period, group, _ in alarms)
    assert found >= 9


def test_errors_that_fall_raise_no_alarm_but_their_return_does():
    log = new_log(periods=16)
    log["y"] = log.y.mask(later(log, 5, "a") & (log.period < 14), log.pred)
    assert raised(watch(log), "error") == [(14, "a", "error")]


def test_a_small_change_in_every_group_gives_one_shared_alarm():
    log = new_log(periods=12, groups=20)
    log.loc[later(log, 6) & (log.luck < 0.08), "pred"] = 0
    ((period, group, _),) = raised(watch(log), "selection_rate")
    assert (6 <= period <= 8, group) == (True, ())


def test_a_changing_mix_of_groups_is_no_change():
    log = new_log(groups=2, rows=1500)
    log["x"] += 2 * (log.group == "a")
    log["pred"] = (log.x > 0) * 1
    log = log[(log.luck < 0.1) | ((log.group == "a") == (log.period > 5))]
    assert not watch(log, X=log[["x"]]).alarms


def test_later_periods_never_change_the_past():
    log = new_log(periods=12)
    log["x"] += 0.3 * later(log, 4, "a") + 5 * later(log, 11)
    log["kind"] = np.where(later(log, 5, "c") & (log.luck < 0.1), "new", "old")
    log.loc[later(log, 10) & (log.luck < 0.5), "group"] = "a0"
    log["pred"] = (log.x > 0) * 1
    whole = watch(log, score=True, X=log[["x", "kind"]])
    assert {"selection_rate", "drift:x", "drift:kind"} <= {each.metric for each in whole.alarms}
    for last in 6, 9:
        some = log[log.period <= last]
        found = watch(some, score=True, X=some[["x", "kind"]]).to_frame("alarms")
        pd.testing.assert_frame_equal(found, whole.to_frame("alarms").query("period <= @last"))


def test_each_kind_of_drift_is_named():
    log = new_log(periods=4, groups=1)
    moved = later(log, 4) & (log.luck < 0.3)
    X = pd.DataFrame({"gaps": log.x.mask(moved), "flag": 1 - moved, "steady": log.x})
    X["kind"], X["day"] = (
        np.where(moved, "new", np.where(log.x > 0, "up", "down")),
        pd.to_datetime(log.period, unit="D"),
    )
    result = watch(log, X=X)
    events = {each.metric: each.event for each in result.alarms}
    assert events == {
        "missing:gaps": None,
        "drift:flag": "1 or more",
        "drift:kind": "a new or rare value",
    }
    assert result.alarms[0].after == pytest.approx(moved.sum() / 300)
    assert "only for blanks: 'day'" in " ".join(result.timeline.notes)


def test_clusters_and_heavy_weights_are_not_taken_for_evidence():
    log = new_log(rows=30).iloc[np.arange(1200).repeat(10)]
    assert watch(log).alarms
    assert not watch(log, clusters=log.index).alarms
    log = new_log()
    is_heavy = log.index == log.index[later(log, 8, "a") & (log.y != log.pred)][0]
    assert not watch(log, sample_weight=np.where(is_heavy, 500, 1)).alarms
    # One person stays for several periods, in none of which they have many rows.
    log = new_log(periods=30, groups=1, rows=40)
    is_theirs = later(log, 19) & (log.luck < 0.5)
    log.loc[is_theirs, "pred"] = 1
    assert watch(log).alarms
    assert not watch(log, clusters=np.where(is_theirs, -1, log.index)).alarms


def test_a_real_change_still_shows_with_clusters_and_weights():
    log = new_log()
    log.loc[later(log, 7, "b") & (log.luck < 0.6), "pred"] = 0
    result = watch(log, clusters=log.index % 1200, sample_weight=1 + log.index % 3)
    assert raised(result, "selection_rate") == [(7, "b", "selection_rate")]


def test_outcomes_that_come_first_raise_no_alarm_by_being_untypical():
    log = new_log()
    is_late = later(log, 8) & (log.y == log.pred) & (log.luck < 0.6)
    assert raised(watch(log[~is_late]), "error")
    assert not watch(log.assign(y=log.y.mask(is_late)), score=True).alarms


def test_calibration_moves_with_the_outcomes_and_not_with_the_scores():
    log = new_log()
    shifted = log[~later(log, 7, "a") | (log.x > 0)]
    assert raised(watch(shifted, score=True), "calibration_bias", "score_drift") == [
        (7, "a", "score_drift")
    ]
    log.loc[later(log, 7, "a") & (log.luck < 0.5), "y"] = 1
    assert raised(watch(log, score=True), "calibration_bias") == [(7, "a", "calibration_bias")]


def test_a_regression_is_tested_by_quantiles_and_reported_by_means():
    log = new_log().assign(pred=lambda log: log.x)
    log["y"] = log.x + np.random.default_rng(0).standard_t(1.5, len(log))
    log.loc[later(log, 10), "y"], log.loc[9000, "y"] = np.nan, 1e9
    assert not watch(log).alarms
    log["y"] += 2 * later(log, 6, "d")
    result = watch(log)
    assert raised(result) == [(6, "d", "absolute_error"), (6, "d", "bias")]
    assert result.alarms[1].after == pytest.approx(
        (log.x - log.y)[later(log, 6, "d") & (log.period == 6)].mean()
    )
    assert raised(watch(log.assign(y=None, pred=log.x + later(log, 3, "a")))) == [
        (3, "a", "prediction_drift")
    ]


def test_three_classes():
    log = new_log().assign(pred=lambda log: np.digitize(log.x, [-1, 1]))
    log["y"] = log.pred.mask(log.luck < 0.1, 1)
    log.loc[later(log, 5, "c") & (log.luck > 0.7), "pred"] = 0
    assert raised(watch(log)) == [(5, "c", "error"), (5, "c", "prediction_drift")]


@pytest.mark.parametrize("favorable", [None, 0])
def test_a_limit_is_judged_in_each_period_as_the_audit_judges_it(favorable):
    log = new_log(periods=4)
    log.loc[(log.period == 2) & (log.group == "b") & (log.luck < 0.6), "pred"] = 1
    limits = ["error<=0.3", "demographic_parity_ratio>=0.7", "overall_auc>=0.5"]
    options = {
        "favorable_label": favorable,
        "limits": limits + ["impact_ratio>=0.7"] * (favorable == 0),
    }
    result, bad = watch(log, score=True, **options), log[log.period == 2]
    audited = wo.audit(bad.y, bad.score, y_pred=bad.pred, sensitive_features=bad.group, **options)
    for ours, theirs in zip(result.limits, audited.limits, strict=True):
        assert (ours.passed, ours.broken_in) == (theirs.passed, [2] * (not theirs.passed))
        assert theirs.passed or (ours.period, ours.estimate) == (2, pytest.approx(theirs.estimate))
    assert [each.passed for each in result.limits[:3]] == [False, False, True]
    assert not result.passed
    assert watch(log, score=True, since=3, **options).passed


def test_no_limit_passes_on_rows_that_cannot_show_it():
    log, limits = new_log(periods=3), ["error<=0.9"]
    waiting = log.assign(y=log.y.mask(later(log, 3)))
    (limit,) = watch(waiting, limits=limits).limits
    assert (limit.passed, limit.settled, limit.awaited) == (True, False, [3])
    assert not watch(waiting, limits=limits, since=3).passed
    approved = watch(log.assign(y=log.y.where(log.pred == 1)), limits=[*limits, "precision>=0.5"])
    assert [each.passed for each in approved.limits] == [False, True]
    assert "false_negative_rate" not in set(approved.to_frame().metric)
    unseen = log.assign(y=log.y.mask(log.group == "a"))
    assert not watch(unseen, limits=limits, limit_rule="possible").passed
    options = {"favorable_label": 1, "reference_group": "a", "limits": "impact_ratio>=0.1"}
    assert watch(log[~later(log, 3, "a")], **options).limits[0].broken_in == [3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limits": "eror<=0.1"}, "Did you mean 'error'"),
        ({"limits": "impact_ratio>=0.8"}, "favorable_label"),
        ({"favorable_label": 1, "reference_group": "z"}, "No row is in the reference group"),
        ({"since": 7}, "one of the log's periods"),
        ({"horizon": 1}, "horizon must be"),
        ({"y_pred": None}, "nothing to monitor"),
        ({"clusters": [1, 2]}, "inconsistent numbers of rows"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(wo.InputError, match=message):
        watch(new_log(periods=2, rows=50), **options)


def test_scores_on_another_scale_or_backward_are_not_guessed_at():
    log = new_log(periods=2)
    with pytest.raises(wo.InputError, match="needs a threshold"):
        wo.monitor(None, 10 * log.score, periods=log.period)
    with pytest.raises(wo.InputError, match="score_label"):
        wo.monitor(log.y, 1 - log.score, periods=log.period)


def test_every_form_of_the_result_and_users_text_stays_text():
    log = new_log(periods=4, groups=2).replace({"group": {"a": "<b>$a$\x1b"}})
    log.loc[later(log, 4) & (log.group != "b"), ["pred", "x"]] = 0
    X = log[["x"]].add_prefix("<i>")
    result = watch(log, favorable_label=1, X=X, limits="impact_ratio>=0.8")
    result = pickle.loads(pickle.dumps(result))
    page, printed = result.to_html(), repr(result)
    assert "favourable rate for <b>$a$\\x1b fell" in " ".join(printed.split())
    assert not any(each in page for each in ("<b>", "<i>", "\x1b", "<image"))
    assert "Limit broken" in page
    figures = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert figures["metrics"]["favorable_rate"]["by_group"][0]["estimate"][-1] == 0
    assert (figures["passed"], figures["alarms"][0]["period"]) == (False, 4)
    rates = log[log.group == "b"].groupby("period").pred.mean().tolist()
    assert result.plot("favorable_rate").axes[0].lines[1].get_ydata() == pytest.approx(rates)
    assert result.to_frame("limits", backend="polars")["period"].to_list() == [4]
