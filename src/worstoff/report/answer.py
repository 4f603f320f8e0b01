"""The question that an audit was asked, and its answer: the first screen of a report."""

from dataclasses import replace

from worstoff.audits.measurements import Measurements
from worstoff.audits.results import Results
from worstoff.errors import printable
from worstoff.report.findings import (
    on_average,
    outcome_findings,
    verdict,
)
from worstoff.report.impact.answer import error_answer, impact_answer, overall_answer
from worstoff.report.impact.findings import impact_findings
from worstoff.report.impact.view import ImpactView
from worstoff.report.limits import limit_marks
from worstoff.report.model import Summary
from worstoff.report.outcome_answer import outcome_answer
from worstoff.report.page import Answer
from worstoff.report.wording import (
    Finding,
)

MOST_CHARTED = 8


def audit_answer(results: Results) -> Answer:
    """A favourable decision asks about impact, a baseline for a verdict, and anything else who
    fares worst: on the figure that a limit names, or else on the focus."""
    view, measured = ImpactView.of(results), results.outcomes
    answer, limits = None, sorted(results.limits, key=lambda each: each.passed)
    if view and view.impact.has_favorable:
        answer = impact_answer(view, MOST_CHARTED - 3 * bool(view.baseline))
    elif view and measured:
        asked = [*(each.name for each in limits), measured.focus, *view.metrics]
        name = next((each for each in asked if each in view.metrics), measured.focus)
        answer = error_answer(view, name, MOST_CHARTED)
    if answer and measured and measured.baseline:
        answer = replace(answer, also=[*answer.also, *_errors_against_baseline(measured)])
    if answer is None:
        answer = (
            outcome_answer(measured, limits, MOST_CHARTED)
            if measured
            else overall_answer(results.impact)
        )
    cautions = [*map(printable, results.cautions)]
    return replace(answer, limits=limit_marks(results), cautions=cautions)


def _errors_against_baseline(measured: Measurements) -> list[Finding]:
    """The verdict is about the worst off, and must not hide a change for everyone."""
    lead, text = verdict(measured)
    found = [(f"Errors of the worst off, against the baseline. {lead}", text)]
    if measured.comparisons and (measured.headline or measured.has_inferred_groups):
        for way in "worse", "better":
            if texts := [text for told, text in on_average(measured) if told == way]:
                found.append((f"Errors on average: {way}", " ".join(texts)))
    return found


def audit_findings(results: Results, model: Summary | None) -> list[Finding]:
    """What the answer leaves out, the most important first."""
    view = ImpactView.of(results)
    return [
        *(impact_findings(view) if view else ()),
        *(_outcome_findings(results)),
        *(model.findings if model else ()),
        *(("Note", printable(each)) for each in results.notes),
    ]


def _outcome_findings(results: Results) -> list[Finding]:
    if (measured := results.outcomes) is None:
        return []
    among = ", among the rows with an outcome" * (measured.n_rows < results.n_rows)
    return [(lead + among, text) for lead, text in outcome_findings(measured)]
