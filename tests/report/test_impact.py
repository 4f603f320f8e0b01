"""An impact audit's page, text and plots, against figures that can be worked out by hand."""

import re

import numpy as np
import pytest
from scipy.stats import fisher_exact

import worstoff as wo
from tests.report.test_rendering import AWKWARD, Page


def applicants(**counts):
    """Each group's approvals, and its size."""
    groups = np.concatenate([[name] * size for name, (_, size) in counts.items()])
    approved = np.concatenate([np.arange(size) < hits for hits, size in counts.values()])
    return {
        "y_pred": np.where(approved, "approved", "denied"),
        "sensitive_features": {"race": groups},
        "favorable_label": "approved",
    }


def words(text):
    return " ".join(text.split())


def first_screen(result):
    return words(Page(result.to_html().partition("<nav>")[0].partition("</style>")[2]).text)


def both(result):
    return words(repr(result)), words(Page(result.to_html()).text)


def table_row(html, name):
    row = re.search(rf'<tr><th scope="row">{re.escape(name)}[ <].*?</tr>', html)[0]
    return [words(Page(cell).text) for cell in re.findall("<td>(.*?)</td>", row)]


def test_the_lowest_ratio_comes_before_the_highest_error():
    given = applicants(white=(500, 1000), black=(240, 1000))
    is_white = given["sensitive_features"]["race"] == "white"
    result = wo.audit(np.where(is_white, "approved", given["y_pred"]), **given)
    assert result.worst_group("error").group == "white"
    answer = "The lowest impact ratio is 0.48, for race: black (1,000 people), of whom 24.0% get"
    assert words(repr(result)).startswith(answer)
    assert answer in first_screen(result)
    assert "error" not in first_screen(result)
    for text in both(result):
        assert "Highest error rate. The error rate for race: white" in text
        assert "worst group" not in text.lower()
        assert "not legal advice" in text


def test_a_table_has_every_figure_and_unknown_groups_have_no_ratio():
    given = applicants(white=(60, 100), black=(21, 50), unknown=(1, 30))
    result = wo.audit(None, **given)
    html, p_value = result.to_html(), fisher_exact([[21, 29], [60, 40]]).pvalue
    people, favoured, rate, ratio, exact, shortfall = table_row(html, "black")
    assert (people, favoured, exact) == ("50", "21", f"{p_value:.3f}")
    assert [each.split()[0] for each in (rate, ratio, shortfall)] == ["42.0%", "0.70", "9.0"]
    people, _, rate, *others = table_row(html, "unknown")
    assert (people, rate.split()[0], set(others)) == ("30", "3.3%", {"\N{EN DASH}"})
    assert all("white reference" in text.replace("(", "") for text in both(result))


@pytest.mark.parametrize(
    ("hits", "bound", "shown", "state"),
    [
        (39_800, 0.8, "0.796", "broken"),
        (39_999, 0.8, "0.79998", "broken"),
        (40_000, 0.8, "0.80", "kept"),
        (44_900, 0.9, "0.898", "broken"),
        (40_205, 0.804, "0.8041", "kept"),
    ],
)
def test_rounding_never_takes_a_ratio_across_its_limit(hits, bound, shown, state):
    given = applicants(a=(50_000, 60_000), b=(hits, 60_000))
    result = wo.audit(None, limits=f"impact_ratio>={bound}", **given)
    for text in words(repr(result)), first_screen(result):
        assert f"The lowest impact ratio is {shown}," in text
        assert f"Limit {state}. impact_ratio>={bound}. The figure is {shown} (" in text
    assert table_row(result.to_html(), "b")[3].startswith(f"{shown} ")


@pytest.mark.parametrize(
    ("counts", "reading"),
    [
        ({"a": (6, 10), "b": (6, 10)}, "It could be below four fifths"),
        ({"a": (6, 10), "b": (4, 10)}, "Below four fifths, though not certainly"),
        ({"a": (600, 1000), "b": (300, 1000)}, "Clearly below four fifths"),
        ({"a": (6000, 10_000), "b": (5990, 10_000)}, "a guide and not a pass mark"),
    ],
)
def test_a_wide_interval_is_never_told_as_no_disparity(counts, reading):
    text = first_screen(wo.audit(None, **applicants(**counts)))
    assert reading in text
    assert ("does not show that there is none" in text) == ("Clearly" not in reading)


def test_a_tiny_groups_luck_does_not_hide_a_real_gap():
    given = applicants(a=(600, 1000), b=(300, 1000), c=(0, 2))
    assert "the lowest is 0.50, for race: b" in first_screen(wo.audit(None, **given))


def test_a_baseline_stands_beside_the_model_and_keeps_its_verdict():
    given, old = applicants(a=(600, 1000), b=(540, 1000)), applicants(a=(600, 1000), b=(300, 1000))
    result = wo.audit(given["y_pred"], baseline_pred=old["y_pred"], **given)
    for text in words(repr(result)), first_screen(result):
        assert "Impact against the baseline: better. The baseline's lowest ratio is 0.50" in text
        assert "Errors of the worst off, against the baseline. Verdict: better" in text
    row = table_row(result.to_html().partition("The baseline and the model")[2], "b")
    assert [each.split()[0] for each in row] == ["30.0%", "54.0%", "0.50", "0.90"]


def test_a_change_on_average_is_on_the_first_screen():
    given = applicants(a=(900, 1000), b=(500, 1000))
    y, at = given["y_pred"], np.arange(2000)
    baseline = np.where((at >= 1000) & (at < 1300), "denied", y)
    for n_wrong, is_told in (200, True), (1, False):
        said = given | {"y_pred": np.where(at < n_wrong, "denied", baseline)}
        text = first_screen(wo.audit(y, baseline_pred=baseline, **said))
        assert "Verdict: no detectable difference" in text
        assert ("Errors on average: worse. The overall error rate is 25.0%" in text) == is_told


def test_errors_of_only_some_rows_say_so():
    given = applicants(a=(600, 1000), b=(300, 1000))
    y = np.where(np.arange(2000) % 5, "approved", "denied")
    result = wo.audit(np.where(given["y_pred"] == "approved", y, None), **given)
    assert all("Highest error rate, among the rows with an outcome." in t for t in both(result))


def test_the_range_that_says_most_comes_first(rng):
    chance, tiny = rng.beta(0.2, 0.2, 5000), rng.beta(0.1, 10, 5000)
    shares = {"a": (1 - tiny) * (1 - chance), "b": (1 - tiny) * chance, "tiny": tiny}
    said = rng.random(5000) < 0.8 - 0.3 * (rng.random(5000) < chance)
    given = {"group_probabilities": shares, "favorable_label": True, "reference_group": "a"}
    result = wo.audit(None, y_pred=said, **given)
    b = result.by_group["b"]["impact_ratio"]
    assert words(repr(result)).startswith(
        f"The impact ratio of b against a is {b.low:.2f} to {b.high:.2f}, and that of "
        f"tiny could be lower"
    )


@pytest.fixture
def scored(rng):
    race, sex = rng.choice(["a", "b", "rare"], 3000, p=[0.6, 0.39, 0.01]), rng.choice([*"fm"], 3000)
    income = rng.normal(size=3000) - (race == "b")
    groups = {"sex": sex, "race": np.where(np.arange(3000) < 70, None, race)}
    return income + rng.normal(size=3000), groups, income


@pytest.mark.parametrize(("label", "way"), [(1, "Higher"), (0, "Lower")])
def test_scores_and_controls_add_columns_and_a_curve(scored, label, way):
    scores, groups, income = scored
    given = {"sensitive_features": groups, "controls": {"income": income}, "threshold": 0}
    result = wo.audit(None, scores, favorable_label=label, reference_group="a", **given)
    for text in both(result):
        assert f"{way} scores are favourable" in text
        assert "themselves carry discrimination" in text
        assert text.index("Impact by race ") < text.index("Impact by sex and race")
    assert max(map(len, repr(result).splitlines())) <= 100
    figures = result.impact.tables[1].figures
    row = table_row(result.to_html(), "b")
    assert row[4].startswith(f"{figures['adjusted_impact_ratio'].estimate[1]:.2f}")
    assert row[-1].startswith(f"{figures['standardized_mean_difference'].estimate[1]:+.2f}")

    curve, line = result.impact.tables[0].curve, result.plot("cutoffs").axes[0].lines[0]
    above = scores >= curve.cutoffs[:, None]
    assert line.get_xdata() == pytest.approx((above if label else ~above).mean(axis=1))
    assert any((line.get_ydata() == each).all() for each in curve.estimate.T)


def test_plots_are_of_the_audits_own_figures():
    result = wo.audit(None, **applicants(a=(60, 100), b=(30, 100), c=(45, 100)))
    assert result.plot().axes[0].lines[0].get_xdata() == pytest.approx([0.5, 0.75, 1])
    assert result.plot().axes[0].lines[-1].get_xdata() == [0.8, 0.8]
    rates = result.plot("favorable_rate").axes[0].lines[0]
    assert rates.get_xdata() == pytest.approx([0.3, 0.45, 0.6])
    with pytest.raises(wo.InputError, match="no plot 'cutoffs'"):
        result.plot("cutoffs")


def test_local_law_144_gets_the_rules_own_tables(scored):
    scores, groups, _ = scored
    chosen, race = np.where(scores > 1, "hired", "no"), groups["race"]
    given = {"sensitive_features": groups, "favorable_label": "hired", "preset": "nyc-ll144"}
    result = wo.audit(None, scores, y_pred=chosen, **given)
    html, is_rare = result.to_html(), race == "rare"
    text = words(Page(html).text)
    for heading in "Number of applicants", "Number selected", "Selection rate", "Scoring rate":
        assert f'<th scope="col">{heading}</th>' in html
    assert f"The median score of all applicants is {np.median(scores):.7g}." in text
    assert "unknown: 0 by sex; 70 by race; 70 by sex and race" in text
    assert "justification" in text
    assert "Categories under 2%" in first_screen(result)
    hired = chosen[is_rare] == "hired"
    expected = [f"{len(hired)}", f"{hired.sum()}", f"{hired.mean():.1%}", "\N{EN DASH}"]
    assert table_row(html, "rare") == expected
    rate = (scores > np.median(scores))[race == "b"].mean()
    assert table_row(html.partition("Scoring rates by race")[2], "b")[1] == f"{rate:.1%}"


@pytest.mark.parametrize(("preset", "n_shown"), [(None, 21), ("nyc-ll144", 40)])
def test_only_the_preset_lists_every_one_of_many_groups(preset, n_shown):
    given = applicants(**{f"g{at}": (20 + at, 100) for at in range(40)})
    given["sensitive_features"]["sex"] = np.tile([*"fm"], 2000)
    html = wo.audit(None, preset=preset, **given).to_html()
    assert len(set(re.findall(r'<th scope="row">(g\d+)[ <]', html))) == n_shown
    assert ("Of 40 groups, 19 are not shown" in html) == (preset is None)


@pytest.mark.parametrize("label", [1, None])
def test_probabilities_give_ranges_and_never_the_weighted_figure_alone(rng, label):
    chance = rng.beta(1, 1, 20_000)
    said = rng.random(20_000) < 0.8 - 0.2 * (rng.random(20_000) < chance) - 0.1 * chance
    given = {"group_probabilities": {"a": 1 - chance, "b": chance}, "favorable_label": label}
    result = wo.audit(np.arange(20_000) > 9, y_pred=said, **given)
    found = result.by_group["b"]["impact_ratio" if label else "error"]
    form = "{:.2f}" if label else "{:.1%}"
    for text in words(repr(result)), first_screen(result):
        assert f"{form} to {form}".format(found.low, found.high) in text
        assert form.format(found.weighted) not in text
    assert all("Errors by group" in text for text in both(result))
    assert np.isnan(result.plot("error").axes[0].lines[0].get_xdata()).all()


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (applicants(a=(5, 10)), "there are no two known groups"),
        (applicants(a=(0, 10), b=(0, 10), unknown=(3, 5)), "nobody in the reference group"),
        (applicants(a=(5, 10)) | {"sensitive_features": None}, "no groups were given"),
    ],
)
def test_an_audit_with_no_ratio_says_why(given, reason):
    scores = np.linspace(1, 0, len(given["y_pred"]))
    for text in both(result := wo.audit(None, scores, **given)):
        assert f"There is no impact ratio, because {reason}" in text
    with pytest.raises(wo.InputError, match="no plot 'impact_ratio'"):
        result.plot()


def test_names_stay_text(rng):
    groups = {"<i>name</i>": rng.choice(AWKWARD, 500)}
    given = {"y_pred": rng.choice(["<b>", "[/b]"], 500), "favorable_label": "<b>"}
    result = wo.audit(None, rng.random(500), sensitive_features=groups, **given)
    page = Page(result.to_html(title="</title><u>\x1b"))
    assert not {"script", "i", "b", "u"} & set(page.tags)
    for text in page.text, repr(result):
        assert "\x1b" not in text
        assert all(name.replace("\x1b", r"\x1b") in words(text) for name in AWKWARD[1:])
