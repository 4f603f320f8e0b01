"""Logs that lose groups, outcomes or values, in which a change could hide."""

import numpy as np
import pandas as pd
import pytest

import worstoff as wo
from tests.audits.test_monitoring import later, new_log, raised, watch
from worstoff.audits.monitoring.budget import SHARES


def said(result):
    return " ".join(repr(result).split())


def with_errors(log, rate):
    return log.assign(y=np.where(log.luck < rate, 1 - log.pred, log.pred) * 1.0)


def test_a_period_with_uneven_outcomes_is_not_excused():
    log = new_log(periods=6)
    log = with_errors(log, np.where(log.period == 3, 0.6, 0.1))
    log.loc[(log.period == 3) & (log.pred == 0) & (log.index % 4 == 0), "y"] = np.nan
    (limit,) = watch(log, limits="error<=0.2").limits
    assert (limit.passed, limit.broken_in, limit.awaited) == (False, [3], [])


@pytest.mark.parametrize(("rate", "broken", "awaited"), [(0.1, [], [14]), (0.6, [14], [])])
def test_one_decisions_outcomes_are_awaited_unless_they_could_not_help(rate, broken, awaited):
    log = new_log(periods=14, groups=1)
    log = with_errors(log, np.where(later(log, 14), rate, 0.1))
    log.loc[later(log, 14) & (log.pred == 0), "y"] = np.nan
    (limit,) = watch(log, limits="error<=0.2").limits
    assert (limit.passed, limit.broken_in, limit.awaited) == (not broken, broken, awaited)


def test_precision_needs_the_outcomes_of_the_positive_decisions():
    log = new_log(periods=2)
    assert watch(log.assign(y=log.y.where(log.pred == 1)), limits="precision>=0.5").passed
    assert not watch(log.assign(y=log.y.where(log.x > 0.5)), limits="precision>=0.5").passed


def test_a_group_that_never_has_an_outcome_breaks_the_limits_on_groups():
    log, limits = new_log(periods=4), ["error<=0.9", "overall_error<=0.9"]
    result = watch(log.assign(y=log.y.mask(later(log, 3, "c"))), limits=limits, since=3)
    assert [each.passed for each in result.limits] == [False, True]
    assert "no row of 'c' has an outcome" in said(result)


def test_a_kept_limit_says_whom_it_left_out_in_any_period():
    log = new_log(periods=4)
    log = with_errors(log, np.where(log.period == 1, 0.2, 0.1))
    result = watch(log.assign(y=log.y.mask(later(log, 3, "c"))), limits="error<=0.3")
    (limit,) = result.limits
    assert (limit.period, limit.incomplete_in, limit.settled) == (1, [3, 4], False)
    assert "not checked for c, for lack of outcomes, in period 3 and 4" in said(result)


def test_a_change_that_late_outcomes_could_undo_is_told_first():
    log = new_log(periods=8)
    log = with_errors(log, np.where(later(log, 7), 1, 0.1))
    is_late = later(log, 7) & (log.index % 10 > 0)
    result = watch(log.assign(y=log.y.mask(is_late)))
    assert not result.alarms
    assert "no change was found" not in said(result)
    assert "Caution. Since period 7, the error rate rose for all 4 groups" in said(result)
    assert not watch(log.assign(y=log.y.mask(log.index == 0))).timeline.held_back


@pytest.mark.parametrize("good_periods", [1, 2, 3, 5])
def test_a_rise_is_found_however_soon_after_an_improvement(good_periods):
    log, bad = new_log(periods=12, groups=1, rows=600), 6 + good_periods
    log = with_errors(log, np.select([log.period < 6, log.period < bad], [0.2, 0.02], 0.6))
    assert raised(watch(log), "error") == [(bad, "a", "error")]


@pytest.mark.parametrize(("name", "left"), [(None, 0), ("B", 0), (None, 0.02)])
def test_a_group_that_is_lost_is_told_of_and_breaks_the_limits_on_groups(name, left):
    log = new_log(periods=8)
    log.loc[later(log, 5, "b") & (log.period < 8) & (log.luck >= left), "group"] = name
    limits = ["impact_ratio>=0.1", "overall_error<=0.9"]
    result = watch(log, favorable_label=1, limits=limits, since=6)
    assert {(5, "b"), (5, name), (8, "b"), (8, name)} == {
        (each.period, each.group) for each in result.timeline.group_changes
    }
    assert not result.alarms
    # The return of the blanks to their group loses nobody.
    assert [each.broken_in for each in result.limits] == [[6, 7] + [8] * bool(name), []]
    assert "the log has lost the group 'b'" in said(result)


def test_a_new_group_is_told_of_and_a_rare_one_is_not():
    log = new_log(periods=8)
    log.loc[later(log, 5) & (log.luck < 0.3), "group"] = "new"
    log.loc[[10, 20, 4000, 4001, 9000], "group"] = "rare"
    result = watch(log, limits="overall_error<=0.9")
    assert "No alarm in 8 periods, but groups have appeared" in said(result)
    (alarm,) = result.group_changes
    assert (alarm.period, alarm.group, alarm.metric, alarm.before) == (5, "new", "share_of_rows", 0)
    assert alarm.after == pytest.approx((log.group[log.period == 5] == "new").mean())
    assert "the rows of new appeared" in said(result)


@pytest.mark.parametrize(("are_accounts", "are_named"), [(0, 0), (1, 0), (1, 1)])
def test_many_categories_raise_no_false_alarms(monkeypatch, rng, are_accounts, are_named):
    monkeypatch.setitem(SHARES, "features", 1)
    periods, rows, n_alarming = np.arange(8000) // 2000, np.arange(8000), 0
    for _ in range(10):
        tracts = np.sort(rng.integers(300, size=(4, 2000))).ravel()
        people = rows % 2000 if are_accounts else rows
        X = pd.DataFrame({"tract": pd.Categorical(tracts[people])})
        options = {"X": X, "clusters": people if are_named else None, "horizon": 4}
        n_alarming += bool(wo.monitor(None, y_pred=rows % 2, periods=periods, **options).alarms)
    assert n_alarming <= 1


def test_values_that_go_missing_or_turn_into_a_code_are_found():
    log = new_log(periods=4, groups=1, rows=1000)
    is_last, text = later(log, 4), (log.index % 500).astype(str).to_series(index=log.index)
    columns = {
        "born": pd.to_datetime(log.luck * 9999, unit="D").mask(is_last),
        "note": log.luck.astype(str).mask(is_last),
        "tract": text.mask(is_last),
        "renamed": text.mask(is_last, text + "b"),
        "high": log.x.mask(is_last & (log.x > 1.3), 999_999),
        "low": log.x.mask(is_last & (log.x < -1.3), -999),
    }
    found = raised(watch(log, X=pd.DataFrame(columns)))
    names = "missing:born missing:note missing:tract drift:renamed drift:high drift:low"
    assert found == [(4, "a", each) for each in names.split()]


def test_a_feature_that_starts_blank_is_watched_from_its_own_first_values():
    log = new_log(periods=6, groups=1)
    income = (50_000 + 1000 * log.x + 9000 * later(log, 5)).mask(log.period == 1)
    income[0] = 73_419
    X = pd.DataFrame({"income": income, "kind": np.where(later(log, 5), "branch", "web")})
    X["kind"], X["sparse"] = X.kind.mask(log.period == 1), income.where(log.index % 100 == 0)
    result = watch(log, X=X)
    assert [(period, metric) for period, _, metric in raised(result)] == [
        (2, "missing:income"),
        (2, "missing:kind"),
        (5, "drift:income"),
        (5, "drift:kind"),
    ]
    assert "73,419" not in said(result)
    assert "too few values yet to be tested for drift: 'sparse'" in said(result)


def test_a_change_in_every_group_is_not_told_as_one_groups():
    log = new_log(periods=3)
    told = said(watch(log, X=log[["x"]].mask(later(log, 3))))
    assert "the share of missing values in x rose for all 4 groups" in told.split(" Alarm in")[0]
    assert "PSI" not in told


@pytest.mark.parametrize("name", ["score_drift", "calibration_bias", "drift:x"])
def test_a_limit_on_what_is_only_watched_is_explained(name):
    with pytest.raises(wo.InputError, match="is watched, but takes no limit"):
        watch(new_log(periods=2, rows=50), score=True, limits=f"{name}<=0.2")
