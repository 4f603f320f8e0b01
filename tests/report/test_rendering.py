from html import unescape
from html.parser import HTMLParser

import numpy as np
import pytest

import worstoff as wo

AWKWARD = ["<script>alert(1)</script>", "$x^$ or $", "[bold]b[/bold]", "\x1b[31mred", "東京"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def awkward(rng):
    groups = {"<i>name</i>": rng.choice(AWKWARD, 500)}
    y = rng.choice(["<b>", "[/b]"], 500)
    return wo.audit(y, rng.random(500), baseline_score=rng.random(500), sensitive_features=groups)


def test_the_page_is_self_contained_and_names_stay_text(awkward, tmp_path):
    html = awkward.to_html(tmp_path / "audit.html")
    page = Page(html)
    assert (tmp_path / "audit.html").read_text("utf-8") == html
    assert page.tags.count("figure") == 5
    assert all(link.startswith("#") for link in page.links)
    assert not {"script", "i", "b", "link"} & set(page.tags)
    assert all(name.replace("\x1b", r"\x1b") in page.text for name in AWKWARD)


def test_names_stay_text_in_the_terminal(awkward):
    text = repr(awkward)
    assert "\x1b" not in text
    assert all(name.replace("\x1b", r"\x1b") in text for name in AWKWARD)


def test_the_findings_name_who_is_worst_off_before_and_after():
    groups, position = {"town": np.repeat(["Ayr", "Bath"], 1000)}, np.tile(np.arange(1000), 2)
    before, after = position < np.repeat([50, 400], 1000), position < np.repeat([250, 220], 1000)
    result = wo.audit([False] * 2000, y_pred=after, baseline_pred=before, sensitive_features=groups)
    for text in " ".join(repr(result).split()), Page(result.to_html()).text:
        assert "Verdict: better. The highest error rate of any group is 25.0%, against 40" in text
        assert "under the baseline. The error rate for town: Bath (1,000 rows) is 40.0%" in text
        assert "under the model. The error rate for town: Ayr (1,000 rows) is 25.0%" in text
        assert "The overall error rate is 23.5%, against 22.5%" in text
        assert "The positive label is True" in text


@pytest.mark.parametrize(
    ("classes", "options", "rate"),
    [
        (["no", "yes"], {}, "false-negative rate"),
        (["no", "yes"], {"pos_label": "no"}, "false-positive rate"),
        (["maybe", "no", "yes"], {}, "error rate on class yes"),
    ],
)
@pytest.mark.parametrize(("groups", "who"), [(["Female", "Male"], "Female"), ([1, 2], "sex: 1")])
def test_a_group_and_label_are_named_by_their_rate(classes, options, rate, groups, who):
    y, sex = np.tile(classes, 200), np.repeat(groups, 100 * len(classes))
    said = np.where((y == "yes") & (sex == groups[0]), "no", y)
    result = wo.audit(y, y_pred=said, sensitive_features={"sex": sex}, **options)
    for text in " ".join(repr(result).split()), Page(result.to_html()).text:
        assert f"The {rate} among {who} (100 rows) is 100.0%" in text
        assert "95% confidence intervals" in text
    worst = result.plot("cell_error").axes[0].get_yticklabels()[0]
    assert worst.get_text() == f"{rate} among {who}"


def test_many_groups_give_a_short_page_that_shows_both_models_worst(rng):
    groups = np.repeat(np.arange(2000), 30)
    y, noise = rng.normal(size=60_000), rng.normal(size=60_000)
    result = wo.audit(
        y,
        y + noise * np.where(groups == 1234, 0.1, 1),
        baseline_pred=y + noise * np.where(groups == 1234, 9, 1),
        sensitive_features=groups,
    )
    html = result.to_html()
    assert len(html) < 250_000
    assert "of 2,000 groups are shown" in html
    assert '<th scope="row">1234</th>' in html


def test_an_audit_without_groups_or_baseline_renders():
    result = wo.audit([1.5, 2.5, 4.0], y_pred=[1.5, 2.5, 1.0])
    assert "The squared error is 3.000" in Page(result.to_html()).text


def test_each_plot_is_a_figure_of_the_audits_own_numbers(awkward):
    drawn = awkward.plot("tail").axes[0].lines[-1].get_ydata()
    assert drawn.tolist() == awkward.tail.estimate
    drawn = awkward.plot("auc").axes[0].lines[-2].get_xdata()
    assert sorted(drawn) == sorted(each["auc"].estimate for each in awkward.by_group.values())
    assert len(awkward.plot("calibration").axes) == 6
    with pytest.raises(wo.InputError, match="Did you mean 'calibration'"):
        awkward.plot("calibraton")


def test_a_notebook_gets_the_page_in_a_sandboxed_frame(awkward):
    cell = awkward._repr_html_()
    assert Page(cell).tags == ["iframe"]
    assert awkward.to_html() in unescape(cell)


def test_the_first_screen_answers_the_limit_and_holds_the_cautions():
    y, groups = np.tile([0, 1], 1000), np.repeat(["a", "b"], 1000)
    said = np.where((groups == "b") & (np.arange(2000) % 10 == 1), 0, y)
    result = wo.audit(
        y, y_pred=said, sensitive_features=groups, limits=["error<=0.5", "recall>=0.9"]
    )
    result.results.cautions.append("Take care.")
    screen, _, rest = result.to_html().partition("<nav>")
    text = " ".join(Page(screen).text.split())
    assert "The lowest recall of any group is 80." in text
    assert text.index("Take care.") < text.index("Limit broken. recall") < text.index("Limit kept")
    assert Page(screen).tags.count("figure") == 1
    links = list(Page(rest.partition("</nav>")[0]).links)
    assert len(links) > 3
    assert all(f'id="{each[1:]}"' in rest for each in links)


def test_a_limit_on_parity_is_answered_first():
    groups, said = (
        np.repeat(["a", "b"], 1000),
        np.tile(np.arange(1000), 2) < np.repeat([500, 398], 1000),
    )
    limit = "demographic_parity_ratio>=0.8"
    text = " ".join(
        repr(wo.audit(said, y_pred=said, sensitive_features=groups, limits=limit)).split()
    )
    assert text.startswith("The rate of the decision True ranges from 39.8% for b to 50.0% for a")
    assert "ratio of 0.796." in text


def test_the_answer_gives_the_figure_that_broke_the_limit():
    sizes, errors = [254, *[2500] * 4], [51, *[375] * 4]
    is_wrong = np.concatenate([np.arange(n) < k for n, k in zip(sizes, errors, strict=True)])
    given = {"sensitive_features": np.repeat([*"abcde"], sizes), "limits": "error<=0.2007"}
    result = wo.audit(np.zeros(len(is_wrong), bool), y_pred=is_wrong, **given)
    assert result.worst_group().estimate < 0.2
    assert repr(result).startswith("The highest error rate of any group is 20.1%, for group: a")
