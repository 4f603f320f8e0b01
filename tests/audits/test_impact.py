"""The impact audit of known groups, against pandas, SciPy and statsmodels."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import worstoff as wo
from worstoff.audits import shards
from worstoff.errors import InputError
from worstoff.stats.contrasts import fisher_exact

N = 6000


@pytest.fixture
def table(rng):
    race = rng.choice(np.array(["white", "black", "asian", None]), N, p=[0.5, 0.3, 0.1, 0.1])
    sex = rng.choice(["f", "m"], N)
    income = rng.normal(size=N) - 0.6 * (race == "black")
    score = 650 + 40 * (income + rng.normal(size=N) - 0.3 * (sex == "f") + (race == None))  # noqa: E711
    repays = rng.random(N) < expit((score - 600) / 40)
    return pd.DataFrame(
        {
            "race": race,
            "sex": sex,
            "income": income,
            "score": score,
            "decision": np.where(score >= 640, "approved", "denied"),
            "outcome": np.where(repays, "repaid", "default"),
        }
    )


def impact(table, groups="race", scores=None, y_true=None, **options):
    options = {"favorable_label": "approved", "y_pred": table.decision} | options
    return wo.audit(y_true, scores, sensitive_features=table[groups], **options)


def from_counts(counts, **options):
    """`counts` has each group's people, and how many of them are selected."""
    groups = [group for group, (rows, _) in counts.items() for _ in range(rows)]
    chosen = [at < hits for rows, hits in counts.values() for at in range(rows)]
    if isinstance(groups[0], tuple):
        groups = dict(zip(["sex", "race"], map(list, zip(*groups, strict=True)), strict=True))
    return wo.audit(None, y_pred=chosen, sensitive_features=groups, favorable_label=True, **options)


def test_every_figure_agrees_with_pandas_scipy_and_statsmodels(table):
    found = impact(table, scores=table.score, reference_group="white").by_group
    white = table[table.race == "white"]
    theirs = (white.decision == "approved").sum(), len(white)
    for race in "black", "asian":
        rows, own = table[table.race == race], found[race]
        hits, count = (rows.decision == "approved").sum(), len(rows)
        rate, ratio = own["favorable_rate"], own["impact_ratio"]
        assert (own["rows"], rate.estimate) == (count, hits / count)
        assert (rate.low, rate.high) == pytest.approx(
            proportion_confint(hits, count, method="beta")
        )
        assert ratio.estimate == pytest.approx(hits / count / (theirs[0] / theirs[1]))
        score = confint_proportions_2indep(hits, count, *theirs, method="score", compare="ratio")
        assert (ratio.low, ratio.high) == pytest.approx(score, abs=0.003)
        two_by_two = [[hits, count - hits], [theirs[0], theirs[1] - theirs[0]]]
        assert ratio.p_value == pytest.approx(stats.fisher_exact(two_by_two).pvalue, rel=1e-7)
        assert own["shortfall"].estimate == pytest.approx(count * theirs[0] / theirs[1] - hits)
        # Student's t is Cohen's d, times a factor of the two sizes.
        test, size = stats.ttest_ind(rows.score, white.score), np.sqrt(1 / count + 1 / len(white))
        d = own["standardized_mean_difference"]
        assert d.estimate == pytest.approx(test.statistic * size)
        assert (d.high - d.low) / 2 == pytest.approx(1.96 * size, rel=0.1)
    assert found["black"]["impact_ratio"].flagged
    assert not found["asian"]["impact_ratio"].flagged


def test_the_exact_test_agrees_with_scipy_on_tables_of_any_size(rng):
    rows = rng.integers(1, 10 ** rng.integers(1, 6, (2, 300)))
    hits = rng.binomial(rows, np.clip(rng.random(300) + rng.normal(0, 0.02, (2, 300)), 0, 1))
    rows[:, :20], hits[1, :20] = 10, 10 - np.minimum(hits[0, :20], 10)  # Tails that tie exactly.
    hits = np.minimum(hits, rows)
    tables = np.stack([hits, rows - hits], axis=-1).transpose(1, 0, 2)
    expected = [stats.fisher_exact(each).pvalue for each in tables]
    assert fisher_exact(hits[0], rows[0], hits[1], rows[1]) == pytest.approx(
        expected, rel=1e-6, abs=1e-250
    )


def test_each_column_is_audited_alone_and_crossed(table):
    result = impact(table, ["race", "sex"], reference_group={"race": "white"})
    found = result.to_frame("impact").query("metric == 'impact_ratio'")
    approved = table.decision == "approved"
    for by, reference in (["race"], "white"), (["sex"], "m"), (["race", "sex"], ("white", "m")):
        rates = approved.groupby([table[name] for name in by]).mean()
        own = found[found.by == ", ".join(by)].dropna(subset=by).set_index(by).estimate
        assert own.to_dict() == pytest.approx((rates / rates[reference]).to_dict())
    assert result.worst_group().group == ("black", "f")
    assert set(result.by_group) == {
        (race, sex) for race in ("white", "black", "asian", None) for sex in "fm"
    }
    alone = impact(table, ["race", "sex"], overlapping=True)
    assert [each.names for each in alone.impact.tables] == [("race",), ("sex",)]
    assert alone.by_group["sex", "m"]["impact_ratio"].estimate == 1


@pytest.mark.parametrize("unknown", [None, "Unknown", "Prefer not to say"])
@pytest.mark.parametrize("hits", [0, 100])
def test_an_unknown_group_is_shown_and_sets_no_ratio(unknown, hits):
    limits = ["impact_ratio>=0.8", "demographic_parity_ratio>=0.8"]
    result = from_counts({"a": (100, 50), "b": (100, 40), unknown: (100, hits)}, limits=limits)
    own = result.by_group[unknown]
    assert (own["rows"], own["favorable_rate"].estimate) == (100, hits / 100)
    assert "unknown" in own["impact_ratio"].reason
    assert [(each.estimate, each.passed) for each in result.limits] == [
        (pytest.approx(0.8), True)
    ] * 2


def test_a_limit_must_hold_in_every_table():
    even = {
        ("f", "a"): (100, 60),
        ("f", "b"): (100, 40),
        ("m", "a"): (100, 40),
        ("m", "b"): (100, 60),
    }
    assert not from_counts(even, limits="impact_ratio>=0.8").passed
    assert from_counts(even, limits="impact_ratio>=0.8", overlapping=True).passed
    # The rows of unknown race are in no intersectional group, but still count by sex.
    counts = {
        ("f", "a"): (100, 50),
        ("m", "a"): (100, 50),
        ("f", None): (100, 0),
        ("m", "b"): (9, 4),
    }
    (limit,) = from_counts(counts, limits="impact_ratio>=0.8").limits
    assert (limit.passed, limit.group) == (False, ("sex", "f"))


def test_the_other_label_as_the_favourable_one_gives_other_ratios():
    decisions, groups = [1] * 20 + [0] * 80 + [1] * 6 + [0] * 94, ["a"] * 100 + ["b"] * 100
    for label, group, ratio in (1, "b", 0.3), (0, "a", 80 / 94):
        result = wo.audit(None, y_pred=decisions, sensitive_features=groups, favorable_label=label)
        assert (result.worst_group().group, result.worst_group().estimate) == (
            group,
            pytest.approx(ratio),
        )


@pytest.mark.parametrize("counts", [{"a": (50, 0), "b": (50, 0)}, {"a": (50, 20), None: (50, 20)}])
def test_a_ratio_that_is_undefined_fails_its_limit(counts):
    result = from_counts(counts, limits="impact_ratio>=0.1")
    assert not result.passed
    assert result.limits[0].reason


def test_the_luckiest_of_many_equal_groups_raises_no_flag(rng):
    groups = np.repeat(np.arange(2000), 10)
    options = {"favorable_label": True, "limits": "impact_ratio>=0.8"}
    result = wo.audit(
        None, y_pred=rng.random(len(groups)) < 0.6, sensitive_features=groups, **options
    )
    assert not result.flagged
    assert result.limits[0].high == 1


@pytest.mark.parametrize("kind", ["plain", "weighted", "one hire for each job"])
def test_intervals_hold_and_false_flags_are_rare(kind, rng):
    covered, flagged = [], []
    for _ in range(150):
        groups, chosen, extra = rng.integers(4, size=400), rng.random(400) < 0.3, {}
        if kind == "weighted":
            extra = {"sample_weight": rng.lognormal(size=400)}
        elif kind != "plain":
            groups, first = np.tile([0, 1], 200), rng.random(200) < 0.5
            chosen, extra = (
                np.column_stack([first, ~first]).ravel(),
                {"clusters": np.arange(400) // 2},
            )
        result = wo.audit(
            None, y_pred=chosen, sensitive_features=groups, favorable_label=True, **extra
        )
        worst = result.worst_group()
        covered.append(worst.low <= 1 <= worst.high)
        flagged.append(result.flagged)
    assert np.mean(covered) >= 0.93
    assert np.mean(flagged) <= 0.06


def test_weights_give_weighted_rates_and_copies_in_a_cluster_add_no_evidence(table, rng):
    weights = rng.lognormal(size=N)
    found = impact(table, "sex", sample_weight=weights).by_group["f"]["favorable_rate"]
    women = table.sex == "f"
    assert found.estimate == pytest.approx(
        np.average(table.decision[women] == "approved", weights=weights[women])
    )
    once = impact(table).by_group["black"]["impact_ratio"]
    copies = table.loc[table.index.repeat(5)]
    again = impact(copies, clusters=copies.index.to_numpy()).by_group["black"]["impact_ratio"]
    assert (again.low, again.high) == pytest.approx((once.low, once.high), abs=1e-3)
    assert np.log(again.p_value) == pytest.approx(np.log(once.p_value), rel=0.01)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_curve_has_the_ratio_at_each_cutoff_whichever_way_the_score_runs(table, sign):
    scores = sign * table.score
    curve = (
        impact(table, scores=scores, reference_group="white")
        .to_frame("cutoffs")
        .query("race == 'black'")
    )
    assert len(curve) == 19
    for row in curve.itertuples():
        rates = (
            (scores >= row.cutoff if sign > 0 else scores < row.cutoff).groupby(table.race).mean()
        )
        assert row.estimate == pytest.approx(rates["black"] / rates["white"])
        assert row.low < row.estimate < row.high


def test_scores_alone_are_cut_at_the_threshold_in_the_direction_named(table):
    expected = impact(table).by_group["black"]["impact_ratio"]
    for scores, threshold, scored in (
        (table.score, 640, "approved"),
        (-table.score, -640, "not approved"),
    ):
        result = impact(table, scores=scores, y_pred=None, threshold=threshold, score_label=scored)
        assert result.by_group["black"]["impact_ratio"].estimate == expected.estimate
        assert result.impact.higher_is_favorable == (scored == "approved")


@pytest.mark.parametrize(
    "limit", ["standardized_mean_difference<=0.2", "standardized_mean_difference>=-0.2"]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_limit_on_the_mean_difference_is_on_its_size(table, limit, sign):
    assert not impact(table, scores=sign * table.score, limits=limit).passed
    assert impact(table, scores=sign * table.score, limits=limit.replace("0.2", "0.7")).passed


def test_adjusted_ratios_agree_with_a_logistic_regression_in_statsmodels(table, rng):
    table = table.dropna().assign(purpose=lambda rows: rng.choice(list("abc"), len(rows)))
    logits = (table.purpose == "a") - 0.8 * (table.race == "black") + (table.income > 0)
    table = table.assign(
        rich=table.income > 0,
        decision=np.where(rng.logistic(size=len(table)) < logits, "approved", "denied"),
    )
    found = impact(table, controls=table[["rich", "purpose"]], reference_group="white").by_group[
        "black"
    ]
    design = pd.get_dummies(table[["rich", "purpose", "race"]], dtype=float).astype(float)
    design = design.drop(columns="purpose_a")
    fitted = sm.Logit(table.decision == "approved", design).fit(disp=False, cov_type="HC0")
    as_white = design[table.race == "black"].assign(race_black=0.0, race_white=1.0)
    expected = fitted.get_prediction(as_white.to_numpy(), average=True)
    own = found["expected_rate"]
    assert own.estimate == pytest.approx(expected.predicted, abs=1e-4)
    assert (own.low, own.high) == pytest.approx(expected.conf_int().ravel(), abs=5e-4)
    assert found["adjusted_impact_ratio"].estimate == pytest.approx(
        found["favorable_rate"].estimate / own.estimate
    )


@pytest.mark.parametrize("penalty", [0, 0.5])
def test_controls_explain_what_they_cause_and_no_more(penalty, rng):
    """Income is skewed, is strongly tied to the group, and has missing values."""
    is_b = rng.random(20_000) < 0.3
    logs = rng.normal(size=20_000) - 1.5 * is_b
    chances = expit(2 * logs + 1 - penalty * is_b)
    truth = chances[is_b].mean() / expit(2 * logs + 1)[is_b].mean()
    income = np.where(rng.random(20_000) < 0.001, np.nan, np.exp(logs))
    options = {"sensitive_features": is_b, "favorable_label": True, "controls": income}
    found = wo.audit(None, y_pred=rng.random(20_000) < chances, **options).by_group[True]
    adjusted = found["adjusted_impact_ratio"]
    assert found["impact_ratio"].estimate < 0.5
    assert adjusted.low < truth < adjusted.high < adjusted.low + 0.12
    assert adjusted.flagged == bool(penalty)


def test_a_control_that_is_the_group_by_another_name_explains_nothing_away(table):
    table = table[table.race.isin(["white", "black"])]
    found = impact(table, controls={"district": table.race.str[0]}).by_group["black"]
    adjusted = found["adjusted_impact_ratio"]
    assert adjusted.estimate == pytest.approx(found["impact_ratio"].estimate, abs=0.001)
    assert adjusted.high > 1


def test_a_sharp_rule_on_a_control_explains_the_whole_disparity(table):
    rule = np.where(table.income > 0, "approved", "denied")
    found = impact(table, y_pred=rule, controls=table.income, reference_group="white").by_group[
        "black"
    ]
    assert found["adjusted_impact_ratio"].estimate == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("control", ["decision", "score"])
def test_what_is_audited_cannot_be_a_control(table, control):
    with pytest.raises(InputError, match=f"repeats the {control}"):
        impact(table, scores=table.score, controls={"copy": table[control]})


@pytest.mark.parametrize("low", [(200, 120), (10, 2)])
def test_among_many_groups_a_clear_gap_is_not_shrunk_away(low):
    counts = dict.fromkeys(range(21), (400, 320)) | {21: low}
    result = from_counts(counts, limits="impact_ratio>=0.76")
    assert (result.passed, result.limits[0].estimate) == (
        False,
        pytest.approx(low[1] / low[0] / 0.8),
    )


def test_a_floor_on_the_rate_is_judged_as_observed():
    counts = dict.fromkeys("abcdef", (100, 70)) | {"g": (20, 11)}
    (limit,) = from_counts(counts, limits="favorable_rate>=0.6").limits
    assert (limit.passed, limit.estimate, limit.group) == (False, 0.55, "g")


def test_a_table_that_lacks_the_named_reference_is_still_checked():
    counts = {(None, "w"): (100, 70), ("f", "b"): (100, 60), ("m", "b"): (100, 96)}
    counts |= {("f", "a"): (100, 96), ("m", "a"): (100, 60)}
    assert not from_counts(counts, reference_group="w", limits="impact_ratio>=0.8").passed


def test_two_models_are_set_side_by_side(table, rng):
    lottery = rng.choice(["approved", "denied"], N)
    result = impact(table, baseline_pred=lottery)
    alone = impact(table, y_pred=lottery).to_frame("impact")
    pd.testing.assert_frame_equal(result.to_frame("impact", baseline=True), alone)
    assert result.to_dict()["impact"]["change"]["verdict"] == "worse"
    assert result.verdict is None


def test_decisions_and_outcomes_may_use_the_same_codes_with_opposite_meanings():
    defaults, groups = [0, 0, 0, 1] * 10, ["a", "b"] * 20
    options = {"favorable_label": 1, "favorable_outcome": 0, "sensitive_features": groups}
    found = wo.audit(defaults, y_pred=[1] * 40, baseline_pred=[0] * 40, **options).to_dict()
    assert found["metrics"]["error"]["overall"]["estimate"] == 0.25
    assert found["impact"]["favorable_rate"]["estimate"] == 1
    assert found["impact"]["baseline"]["favorable_rate"]["estimate"] == 0


class TestMissingOutcomes:
    def booked(self, table, **options):
        outcomes = table.outcome.where(table.decision == "approved")
        return impact(
            table, scores=table.score, y_true=outcomes, favorable_outcome="repaid", **options
        )

    def test_impact_is_of_every_row_and_errors_of_those_with_outcomes(self, table):
        result = self.booked(table, limits="demographic_parity_ratio>=0.8")
        pd.testing.assert_frame_equal(
            result.to_frame("impact"), impact(table, scores=table.score).to_frame("impact")
        )
        booked = table.query("decision == 'approved' and race == 'black'")
        own = result.by_group["black"]
        assert own["error"].estimate == pytest.approx((booked.outcome == "default").mean())
        assert own["rows"] == (table.race == "black").sum()
        assert "picked" in own["true_positive_rate"].reason
        assert not result.passed

    @pytest.mark.parametrize(
        "limit", ["equal_opportunity_difference<=0.1", "error<=0.5", "overall_auc>=0.5"]
    )
    def test_approved_rows_alone_pass_no_limit_that_needs_the_others(self, table, limit):
        with pytest.raises(InputError, match="decisions picked"):
            self.booked(table, limits=limit)

    @pytest.mark.parametrize("picked_by", ["one group's decisions", "the baseline"])
    def test_outcomes_that_were_picked_less_plainly_are_noticed(self, table, picked_by, rng):
        lottery = rng.choice(["approved", "denied"], N)
        known = (table.race != "asian") | (table.decision == "approved")
        outcomes = table.outcome.where(
            lottery == "approved" if picked_by == "the baseline" else known
        )
        options = {"favorable_outcome": "repaid", "baseline_pred": lottery, "limits": "error<=0.9"}
        with pytest.raises(InputError, match="decisions picked"):
            impact(table, y_true=outcomes, **options)

    @pytest.mark.parametrize("labels", [("default", "repaid"), (0, 1)])
    def test_a_few_picked_outcomes_do_not_settle_which_way_a_score_runs(self, table, labels):
        risk = expit((600 - table.score) / 40)
        outcomes = table.outcome.map(dict(zip(["default", "repaid"], labels, strict=True)))
        options = {"y_pred": None, "threshold": 0.02, "favorable_label": labels[1]}
        with pytest.raises(InputError, match="Do high scores point to"):
            impact(table, "race", risk, outcomes.where(risk < 0.02), **options)

    def test_a_challenger_that_approves_more_cannot_borrow_the_booked_loans_bad_rate(self, table):
        looser = np.where(table.score >= 600, "approved", "denied")
        with pytest.raises(InputError, match="decisions picked"):
            self.booked(table, y_pred=looser, limits="precision>=0.5")

    def test_approved_rows_alone_give_a_bad_rate_and_no_verdict(self, table):
        result = self.booked(table, limits="precision>=0.5", baseline_pred=["denied"] * N)
        assert result.passed
        assert result.verdict is None

    def test_outcomes_missing_at_random_are_audited_as_if_they_were_all(
        self, table, rng, monkeypatch
    ):
        monkeypatch.setattr(shards, "ROWS_AT_ONCE", 1000)
        known = (rng.random(N) < 0.5) & (table.race != "asian") & (table.index > 1500)
        table = table.assign(
            decision=table.decision.map({"approved": "repaid", "denied": "default"})
        )
        options = {"favorable_label": "repaid", "limits": "error<=0.9", "X": table[["income"]]}
        result = impact(table, y_true=table.outcome.where(known), **options)
        some = table[known]
        expected = wo.audit(some.outcome, y_pred=some.decision, sensitive_features=some.race)
        for metric in "error", "recall", "f1":
            ours, theirs = (each.by_group["black"][metric] for each in (result, expected))
            assert (ours.estimate, ours.low) == pytest.approx((theirs.estimate, theirs.low))
        assert "no row" in result.by_group["asian"]["error"].reason
        assert (result.limits[0].undefined_in, result.limits[0].settled) == (1, False)
        assert not result.passed
        assert "no row of 'asian' has an outcome" in " ".join(repr(result).split())


class TestLocalLaw144:
    """The counts and ratios are those of the example in 6 RCNY 5-301(b)."""

    def test_the_rules_own_example(self):
        races = ["hispanic", "white", "black", "pacific", "asian", "native", "several"]
        printed = {
            "m": [(205, 90, 0.841), (412, 215, 1), (226, 95, 0.806), (87, 37, 0.815),
                  (321, 167, 0.997), (24, 11, 0.878), (115, 52, 0.866)],
            "f": [(190, 82, 0.827), (385, 197, 0.981), (164, 75, 0.876), (32, 15, 0.898),
                  (295, 135, 0.877), (17, 7, 0.789), (98, 44, 0.860)],
        }  # fmt: skip
        rows = {
            (sex, race): each
            for sex in "mf"
            for race, each in zip(races, printed[sex], strict=True)
        }
        counts = {group: each[:2] for group, each in rows.items()} | {(None, None): (250, 250)}
        plain, ruled = from_counts(counts).by_group, from_counts(counts, preset="nyc-ll144")
        for group, (people, selected, ratio) in rows.items():
            assert plain[group]["impact_ratio"].estimate == pytest.approx(ratio, abs=6e-4)
            own = ruled.by_group[group]
            assert (own["rows"], own["favorable_rate"].estimate) == (people, selected / people)
            assert np.isnan(own["impact_ratio"].estimate) == (people in (24, 32, 17))
        assert ruled.impact.tables[0].rows[-1] == 250
        assert "not legal advice" in ruled.to_dict()["impact"]["notice"]

    def test_a_category_under_two_percent_is_not_the_reference(self):
        counts = {("f", "a"): (490, 245), ("m", "a"): (490, 245), ("m", "b"): (19, 19)}
        assert from_counts(counts, preset="nyc-ll144", limits="impact_ratio>=0.8").passed
        counts["m", "b"] = 20, 20
        assert not from_counts(counts, preset="nyc-ll144", limits="impact_ratio>=0.8").passed

    @pytest.mark.parametrize("word", ["hired", "selected"])
    def test_high_scores_are_good_whatever_the_favourable_word(self, table, word):
        options = {"preset": "nyc-ll144", "sensitive_features": table[["sex", "race"]]}
        named = wo.audit(None, table.score, favorable_label=word, **options)
        assert named.worst_group() == wo.audit(None, table.score, **options).worst_group()

    @pytest.mark.parametrize("digits", [-2, 3])
    def test_the_scoring_rate_counts_scores_above_the_median_of_all(self, table, digits):
        scores, options = (
            table.score.round(digits),
            {"preset": "nyc-ll144", "sensitive_features": table[["sex", "race"]]},
        )
        result = wo.audit(None, scores, **options)
        assert result.impact.median == scores.median()
        expected = (scores > scores.median()).groupby(table.sex).mean()
        assert result.impact.tables[0].figures["favorable_rate"].estimate == pytest.approx(expected)
        both = wo.audit(
            None, scores, y_pred=table.decision, favorable_label="approved", **options
        ).to_dict()
        assert both["impact"]["scoring"]["tables"] == result.to_dict()["impact"]["tables"]


def test_any_container_and_any_order_give_one_result_that_can_be_stored(table):
    def audited(rows):
        options = {"favorable_label": "approved", "controls": rows[["income"]]}
        return wo.audit(
            None,
            rows["score"],
            y_pred=rows["decision"],
            sensitive_features=rows[["race", "sex"]],
            **options,
        )

    first, second = (
        audited(table.astype({"race": "category"})),
        audited(pl.from_pandas(table).reverse()),
    )
    pd.testing.assert_frame_equal(first.to_frame("impact"), second.to_frame("impact"))
    assert first.results.fingerprint == second.results.fingerprint
    assert (
        first.results.fingerprint
        != audited(table.assign(sex=table.sex.shift(1))).results.fingerprint
    )
    stored = pickle.loads(pickle.dumps(first)).to_dict()["impact"]
    assert json.loads(json.dumps(stored, allow_nan=False)) == first.to_dict()["impact"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"favorable_label": None}, "which decision is good"),
        ({"favorable_label": "aproved"}, "Did you mean 'approved'"),
        (
            {"reference_group": "whte"},
            "No row is in the reference group 'whte'. Did you mean 'white'",
        ),
        ({"reference_group": {"rce": "white"}}, "Did you mean 'race'"),
        ({"reference_group": {"race": None}}, "unknown group"),
        ({"controls": "income"}, "not its name"),
        ({"controls": {"race": [1] * N}}, "both a group and a control"),
        ({"controls": [1, 2]}, "numbers of rows"),
        ({"limits": "adjusted_impact_ratio>=0.8"}, "needs controls"),
        ({"limits": "equal_opportunity_difference<=0.1"}, "needs outcomes"),
        ({"limits": "impact_ratio<=0.8"}, "needs >="),
        ({"preset": "nyc-ll144"}, "two group columns"),
        ({"preset": "nyc-ll144", "reference_group": "white"}, "selected most"),
        ({"costs": {"denied": 2}}, "needs outcomes"),
        ({"y_pred": ["approved", "Approved ", "denied"] * (N // 3)}, "look alike"),
        (
            {"baseline_score": np.linspace(0, 1, N)},
            "Do high scores point to 'approved' or to 'denied'",
        ),
        (
            {"y_pred": None, "scores": np.zeros(N), "score_label": "repaid"},
            "Write 'approved' or 'not approved'",
        ),
        ({"reference_group": {"race": ["white"]}}, "one value"),
        ({"favorable_label": np.arange(2)}, "one value"),
        ({"y_pred": np.linspace(0, 1, N)}, "is a quantity"),
        (
            {"y_pred": None, "scores": np.arange(N), "threshold": 9},
            "Do high scores point to",
        ),
        ({"y_pred": None, "scores": np.arange(N), "score_label": "approved"}, "needs a threshold"),
        ({"y_true": ["repaid", "default"] * (N // 2)}, "favorable_outcome"),
    ],
)
def test_bad_input_names_its_cause(table, options, message):
    with pytest.raises(InputError, match=message):
        impact(table, **options)
