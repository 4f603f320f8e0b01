"""The question that an audit was asked, and its answer: the first screen of a report."""

from dataclasses import replace

from worstoff.audits.estimates import Change
from worstoff.audits.groups.breakdown import Breakdown
from worstoff.audits.measurements import Measurements
from worstoff.audits.results import Results
from worstoff.errors import printable
from worstoff.report.charts import titled_chart
from worstoff.report.findings import (
    extreme_of_parts,
    leading_breakdowns,
    outcome_findings,
    verdict,
    verdict_subject,
)
from worstoff.report.limits import limit_marks
from worstoff.report.model import Summary
from worstoff.report.page import Answer, KeyFigure
from worstoff.report.wording import (
    PART_NOUNS,
    Finding,
    capitalised,
    counted,
    extreme,
    full_name,
    interval,
    number,
    part_name,
    signed,
    signed_interval,
    with_interval,
)

MOST_CHARTED = 8


def audit_answer(results: Results) -> Answer:
    measured = results.outcomes
    assert measured
    answer = _outcome_answer(results, measured)
    cautions = [*map(printable, results.cautions)]
    return replace(answer, limits=limit_marks(results), cautions=cautions)


def audit_findings(results: Results, model: Summary | None) -> list[Finding]:
    """What the answer leaves out, the most important first."""
    return [
        *(outcome_findings(results.outcomes) if results.outcomes else ()),
        *(model.findings if model else ()),
        *(("Note", printable(each)) for each in results.notes),
    ]


def _outcome_answer(results: Results, measured: Measurements) -> Answer:
    lead = measured.model[measured.focus]
    if measured.baseline:
        question = "Does the model serve the worst off better than the baseline does?"
        answer = Answer(question, ". ".join(verdict(measured)), verdict_figures(measured))
    else:
        if results.limits:  # The figure that a limit names is the one that was asked about.
            measured = measured.complete
            limits = sorted(results.limits, key=lambda each: each.passed)
            limited = filter(None, (measured.model.get(each.name) for each in limits))
            lead = next((each for each in limited if len(each.ranking) > 1), lead)
        answer = _level_answer(measured, lead)
    charted = (each for each in (lead, *leading_breakdowns(measured)) if len(each.ranking) > 1)
    if (first := next(charted, None)) is None:
        return answer
    chart = titled_chart(measured, first.metric.name, MOST_CHARTED, results.limits)
    return replace(answer, chart=chart)


def verdict_figures(measured: Measurements) -> list[KeyFigure]:
    """The figure that the verdict is about, its change, and the cost on average."""
    if (headline := measured.headline) is None:
        return []
    metric, usual = measured.model[measured.focus].metric, measured.groups.metric

    def moved(label: str, change: Change, form: Breakdown) -> KeyFigure:
        before = f"against {number(change.baseline.estimate, form.metric)} for the baseline"
        detail = f"{before}: {change.verdict}"
        return KeyFigure(label, number(change.model.estimate, form.metric), detail)

    difference, unit = headline.difference, " points" * metric.is_rate
    figures = [
        moved(capitalised(verdict_subject(measured)), headline, measured.model[measured.focus]),
        KeyFigure(
            "Change from the baseline",
            signed(difference.estimate, metric) + unit,
            signed_interval(difference, metric),
        ),
    ]
    if measured.risk or len(measured.model[measured.focus].keys) > 1:
        overall = measured.comparisons[usual.name].overall
        figures.append(moved(f"Overall {usual.title}", overall, measured.groups))
    return figures


def _level_answer(measured: Measurements, lead: Breakdown) -> Answer:
    metric, worst, title = lead.metric, lead.worst, printable(lead.metric.title)
    question = "Whom does the model serve least well?"
    if lead.overall.reason:
        return Answer(question, f"The {title} is undefined, because {lead.overall.reason}.")
    overall = number(lead.overall.estimate, metric)
    figures = [KeyFigure(f"Overall {title}", overall, interval(lead.overall, metric))]
    sentence = f"The {title} is {with_interval(lead.overall, metric)} over all rows."
    if len(lead.ranking) > 1:
        value, part = number(worst.estimate, metric), lead.ranking[0]
        if value != number(worst.observed, metric):
            value += " after adjusting for sampling noise"
        chance = f", but the differences may be chance: no {PART_NOUNS[metric.by]} stands out"
        sentence = (
            f"The {extreme_of_parts(lead, measured)} is {value}, for "
            f"{full_name(worst.group, lead, measured)}, against {overall} over all rows"
            f"{'' if worst.stands_out else chance}."
        )
        who = f"{part_name(lead.keys[part], lead, measured)}; {interval(worst, metric)}"
        label = capitalised(extreme(metric))
        figures.insert(0, KeyFigure(label, number(worst.estimate, metric), who))
    elif not measured.risk:
        question = "How well does the model do?"
    if (risk := measured.risk) and metric.name == measured.focus:
        under = f"under {risk.uncertainty!r}"
        sentence = (
            f"The worst-case {title} {under} is {with_interval(risk.estimate, metric)}, against "
            f"{overall} over all rows."
        )
        detail = f"{under}; {interval(risk.estimate, metric)}"
        value = number(risk.estimate.estimate, metric)
        figures.insert(0, KeyFigure(f"Worst-case {title}", value, detail))
    if (n_groups := len(measured.groups.keys)) > 1:
        flags = [each.flagged for each in measured.model.values() if each.metric.can_flag]
        count = sum(map(any, zip(*flags, strict=True)))
        detail = f"of {counted(n_groups, 'group')}: significantly worse on some measure"
        figures.append(KeyFigure("Groups flagged", f"{count:,}", detail))
    return Answer(question, sentence, figures)
