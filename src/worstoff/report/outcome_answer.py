"""The first screen of an audit of outcomes: a verdict, parity, or who fares worst."""

from dataclasses import replace

from worstoff.audits.estimates import Change
from worstoff.audits.groups.breakdown import Breakdown
from worstoff.audits.impact.tables import FOUR_FIFTHS
from worstoff.audits.limits import Limit
from worstoff.audits.measurements import Measurements
from worstoff.audits.metrics.parity import compared_rates
from worstoff.data.sample import public_key
from worstoff.errors import printable
from worstoff.report.charts import titled_chart
from worstoff.report.findings import (
    extreme_of_parts,
    leading_breakdowns,
    verdict,
    verdict_subject,
)
from worstoff.report.limits import rates_apart
from worstoff.report.page import Answer, KeyFigure
from worstoff.report.wording import (
    PART_NOUNS,
    beside,
    bounds_on,
    capitalised,
    counted,
    extreme,
    full_name,
    interval,
    number,
    part_name,
    signed,
    signed_interval,
    value_name,
    with_interval,
)


def outcome_answer(measured: Measurements, limits: list[Limit], most: int) -> Answer:
    """`limits` has the broken ones first."""
    lead = measured.model[measured.focus]
    if measured.baseline:
        question = "Does the model serve the worst off better than the baseline does?"
        answer = Answer(question, ". ".join(verdict(measured)), _verdict_figures(measured))
    elif limits and limits[0].name in measured.parity and not limits[0].reason:
        rate = compared_rates(True)[limits[0].name.rpartition("_")[0]][0]
        lead, answer = measured.model[rate], _parity_answer(measured, limits[0])
    else:
        complete = measured.complete if limits else measured
        limited = filter(None, (complete.model.get(each.name) for each in limits))
        lead = next((each for each in limited if len(each.ranking) > 1), lead)
        measured = measured.including({lead.metric.name} & measured.derivable.keys())
        answer = _level_answer(measured, lead, limits)
    answer = replace(answer, figures=[*answer.figures, *_parity_figure(measured, limits)][:4])
    charted = (each for each in (lead, *leading_breakdowns(measured)) if len(each.ranking) > 1)
    if (first := next(charted, None)) is None:
        return answer
    chart = titled_chart(measured, first.metric.name, most, limits)
    return replace(answer, chart=chart)


def _parity_answer(measured: Measurements, limit: Limit) -> Answer:
    title = limit.name.replace("_", " ").replace("equalized", "equalised")
    value = beside(limit.observed, bounds_on([limit], limit.name), 3)
    decision = measured.positive_label if limit.decision is None else limit.decision
    sentence = f"The {title} is {value}."
    if limit.name.startswith("demographic"):
        sentence = f"{rates_apart(measured, decision)}: a {title} of {value}."
    figures = [KeyFigure(capitalised(title), value, "as observed")]
    return Answer("Are the groups treated alike?", sentence, figures)


def _parity_figure(measured: Measurements, limits: list[Limit]) -> list[KeyFigure]:
    """Errors that are alike can hide decisions that are not."""
    name = "demographic_parity_ratio"
    ratios = {label: each[name] for label, each in measured.parities.items() if name in each}
    if not ratios or bounds_on(limits, name) or not min(r.high for r in ratios.values()) < 1:
        return []
    first, *others = (
        (beside(each.judged, [FOUR_FIFTHS]), f"for the decision {value_name(label)}")
        for label, each in ratios.items()
    )
    detail = "; ".join([first[1], *map(" ".join, others)])
    return [KeyFigure("Parity ratio: lowest rate over highest", first[0], detail)]


def _verdict_figures(measured: Measurements) -> list[KeyFigure]:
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


def _level_answer(measured: Measurements, lead: Breakdown, limits: list[Limit]) -> Answer:
    metric, worst, title = lead.metric, lead.worst, printable(lead.metric.title)
    question = "Whom does the model serve least well?"
    if lead.overall.reason:
        return Answer(question, f"The {title} is undefined, because {lead.overall.reason}.")
    overall = number(lead.overall.estimate, metric, bounds_on(limits, f"overall_{metric.name}"))
    figures = [KeyFigure(f"Overall {title}", overall, interval(lead.overall, metric))]
    rows = counted(measured.n_rows, "row")
    sentence = f"The {title} is {with_interval(lead.overall, metric)} over {rows}."
    if len(lead.ranking) > 1:
        if limit := next((each for each in limits if each.name == metric.name), None):
            # The answer must be the figure that was judged, which is seldom a shrunk one.
            worst = replace(
                worst, group=limit.group, estimate=limit.estimate, observed=limit.observed
            )
        bounds, part = (
            bounds_on(limits, metric.name),
            [*map(public_key, lead.keys)].index(worst.group),
        )
        value = figure = number(worst.estimate, metric, bounds)
        if value != number(worst.observed, metric, bounds):
            value += " after adjusting for sampling noise"
        chance = f", but the differences may be chance: no {PART_NOUNS[metric.by]} stands out"
        sentence = (
            f"The {extreme_of_parts(lead, measured)} is {value}, for "
            f"{full_name(worst.group, lead, measured)}, against {overall} over all rows"
            f"{'' if worst.stands_out else chance}."
        )
        who = f"{part_name(lead.keys[part], lead, measured)}; {interval(worst, metric)}"
        label = capitalised(extreme(metric))
        figures.insert(0, KeyFigure(label, figure, who))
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
