"""The question that an audit was asked, and its answer: the first screen of a report."""

from dataclasses import replace

from worstoff.audits.results import Results
from worstoff.errors import printable
from worstoff.report.findings import (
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
        lead, text = verdict(measured)
        text += " That is over all rows, and not for any group." * bool(view and view.is_range)
        answer = replace(
            answer, also=[*answer.also, (f"Errors against the baseline. {lead}", text)]
        )
    if answer is None:
        answer = (
            outcome_answer(measured, limits, MOST_CHARTED)
            if measured
            else overall_answer(results.impact)
        )
    cautions = [*map(printable, results.cautions)]
    return replace(answer, limits=limit_marks(results), cautions=cautions)


def audit_findings(results: Results, model: Summary | None) -> list[Finding]:
    """What the answer leaves out, the most important first."""
    view = ImpactView.of(results)
    return [
        *(impact_findings(view) if view else ()),
        *(outcome_findings(results.outcomes) if results.outcomes else ()),
        *(model.findings if model else ()),
        *(("Note", printable(each)) for each in results.notes),
    ]
