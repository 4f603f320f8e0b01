"""A comparison of methods, for the terminal, for programs and as a page."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.console import Group
from rich.text import Text

from worstoff.audits.json_export import jsonable
from worstoff.errors import printable
from worstoff.report.intervals import Guide, IntervalChart, Series
from worstoff.report.page import Answer, Chart, KeyFigure, Page, Section
from worstoff.report.record import Record
from worstoff.report.tables import Entry, TextTable
from worstoff.report.text import drawn_opening, drawn_table
from worstoff.report.wording import Finding, capitalised, counted, joined

if TYPE_CHECKING:
    from worstoff.model_selection.method_results import BestChange, MethodComparison, MethodResult

_FIGURES = {
    "accuracy": ("Accuracy", ".1%"),
    "log_loss": ("Log loss", ".4f"),
    "worst_group_error": ("Worst group's error", ".1%"),
    "gap": ("Sufficiency gap", ".3f"),
    "seconds": ("Seconds to fit", ".1f"),
}
_WORST = "worst_group_error"

_METHODS = (
    "Every method was trained and measured on the same splits, and nothing was chosen on the "
    "held-out rows. The sufficiency gap is how much the meaning of a score depends on the group: "
    "0.03 is three points of probability. It and the worst group's error are estimated after each "
    "group has been shrunk towards the others, the more so the smaller it is.",
    "A method is called better only if the 95% confidence interval of its change from plain "
    "training leaves out zero. That interval allows for the splits sharing rows, and for the "
    "method having been picked as the best. With few splits it is wide, so “no method is clearly "
    "better” is not proof that none is.",
)


def comparison_summary(compared: "MethodComparison") -> Group:
    opening = drawn_opening(_answer(compared), _findings(compared), _scope(compared))
    return Group(*opening, Text(), *drawn_table(_table(compared)))


def comparison_page(compared: "MethodComparison", record: Record) -> str:
    from worstoff.report.compare_plots import comparison_charts
    from worstoff.report.html import render_page

    sections = [Section("Findings", _findings(compared))]
    blocks: list[TextTable | Chart] = [_table(compared), *comparison_charts(compared)]
    sections += [Section(each.title, [each]) for each in blocks]
    page = Page("Methods compared", _scope(compared), _answer(compared), sections, record, _METHODS)
    return render_page(page)


def comparison_facts(compared: "MethodComparison") -> dict[str, Any]:
    methods = [
        {"name": each.name, "uses_groups": each.uses_groups, "penalty": each.penalty}
        | {figure: each.values(figure) for figure in _FIGURES}
        for each in compared.results
    ]
    leads = [
        {"figure": figure, "leader": lead.leader.name, "plain": lead.plain.name}
        | {"uses_groups": uses_groups, "change": asdict(lead.change), "clear": lead.is_clear}
        for figure in compared.SIGNS
        for uses_groups in (False, True)
        if (lead := compared.best_change(figure, uses_groups))
    ]
    facts = {
        "rows": compared.n_rows,
        "splits": compared.n_splits,
        "test_share": compared.test_share,
    }
    found = {"methods": methods, "leads": leads, "notes": compared.notes}
    return jsonable(facts | found | {"record": compared.record.facts})


def _scope(compared: "MethodComparison") -> str:
    how = "by time" if compared.by_time else "at random"
    return (
        f"{counted(compared.n_rows, 'row')}, split {how} {compared.n_splits} times. Each method "
        f"is measured on the {compared.test_share:.0%} held out, and no setting is tuned on those."
    )


def _answer(compared: "MethodComparison") -> Answer:
    figures, gains = [], {}
    plain_names = [each.name for each in compared.methods if each.is_plain]
    for figure, sign in compared.SIGNS.items():
        (title, form), plain = _FIGURES[figure], compared.best_plain(figure)
        best, detail = plain, f"{_plain_name(compared, plain)}; no method is clearly better"
        leads = filter(None, (compared.best_change(figure, each) for each in (False, True)))
        if lead := next((e for e in leads if e.is_clear and sign * e.change.estimate < 0), None):
            best = lead.leader
            gains[figure] = name = best.name + ", given each row's group" * best.uses_groups
            detail = f"{name}, against {plain.values(figure).mean():{form}} for {plain.name}"
        figures.append(KeyFigure(title, f"{best.values(figure).mean():{form}}", detail))
    sentence = "No method is clearly better than plain training, on any of the four measures."
    if gains:
        beaten = joined(
            [f"{_FIGURES[each][0].lower()} (by {name})" for each, name in gains.items()]
        )
        rest = ", and on no other measure" * (len(gains) < len(figures))
        sentence = f"Plain training is clearly beaten on {beaten}{rest}."
    question = "Does any method do better than plain training?"
    cautions = [*map(printable, compared.cautions)]
    also = []
    if len(plain_names) > 1:
        text = f"It is done by {joined(plain_names)}. Each measure takes whichever does better."
        also.append(("Plain training", text))
    # The chart shows what the sentence is about.
    charted = next(iter(gains)) if gains and _WORST not in gains else _WORST
    chart = _chart(compared, charted)
    return Answer(question, sentence, figures, chart, cautions=cautions, also=also)


def _plain_name(compared: "MethodComparison", plain: "MethodResult") -> str:
    has_others = sum(each.is_plain for each in compared.methods) > 1
    return f"the {'better ' * has_others}plain method, {plain.name}"


def _chart(compared: "MethodComparison", figure: str) -> Chart:
    (title, form), sign = _FIGURES[figure], compared.SIGNS[figure]
    methods = sorted(compared.methods, key=lambda each: sign * each.values(figure).mean())
    values = np.array([each.values(figure) for each in methods])
    means, plain = values.mean(axis=1), compared.best_plain(figure)
    series = Series(means, values.min(axis=1), values.max(axis=1), [f"{m:{form}}" for m in means])
    guide = Guide(plain.values(figure).mean(), capitalised(_plain_name(compared, plain)))
    names = [each.name + " (needs the group)" * each.uses_groups for each in methods]
    caption = "The mean over the splits. A line runs from the lowest split to the highest."
    return Chart(
        title, IntervalChart(title, names, series, None, [guide], form.endswith("%")), caption
    )


def _findings(compared: "MethodComparison") -> list[Finding]:
    findings = []
    for figure, sign in compared.SIGNS.items():
        title, form = _FIGURES[figure]
        plain = compared.best_plain(figure)
        name = capitalised(_plain_name(compared, plain))
        sentences = [f"{name}, has {plain.values(figure).mean():{form}}."]
        for uses_groups, whom in (False, "Without the group"), (True, "Given each row's group"):
            if lead := compared.best_change(figure, uses_groups):
                sentences.append(f"{whom}, {_verdict(lead, figure, sign, form)}")
        findings.append((title, " ".join(sentences)))
    notes = (note for note in compared.notes if note not in compared.cautions)
    return findings + [("Note", printable(note)) for note in notes]


def _verdict(lead: "BestChange", figure: str, sign: int, form: str) -> str:
    change = lead.change
    if not lead.is_clear or sign * change.estimate > 0:
        return "no method is clearly better."
    return (
        f"{lead.leader.name} is better, with {lead.leader.values(figure).mean():{form}} (a change "
        f"of {change.low:+{form}} to {change.high:+{form}})."
    )


def _table(compared: "MethodComparison") -> TextTable:
    rows = [
        [Entry(each.name + " *" * each.uses_groups)]
        + [
            Entry(f"{each.values(name).mean():{form}}", f"{each.values(name).std(ddof=1):{form}}")
            for name, (_, form) in _FIGURES.items()
        ]
        for each in compared.methods
    ]
    footnote = "Mean (standard deviation) over the splits. A gap of 0 means none was found."
    if any(each.uses_groups for each in compared.methods):
        footnote += " * It needs each row's group to predict."
    header = ["Method", *(title for title, _ in _FIGURES.values())]
    return TextTable("Every method", header, rows, footnote)
