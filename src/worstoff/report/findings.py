"""What an audit found, in plain sentences."""

import math

import numpy as np

from worstoff.audits.estimates import Change, Comparison, WorstGroup
from worstoff.audits.groups.breakdown import Breakdown
from worstoff.audits.impact.tables import NOT_LEGAL_ADVICE
from worstoff.audits.measurements import Measurements
from worstoff.audits.metrics.definitions import Metric
from worstoff.audits.results import Results
from worstoff.data.sample import public_key
from worstoff.errors import printable
from worstoff.report.diagnosis import diagnosis
from worstoff.report.wording import (
    PART_NOUNS,
    Finding,
    capitalised,
    counted,
    extreme,
    full_name,
    interval,
    joined,
    number,
    shares_of,
    signed,
    signed_interval,
    value_name,
    with_interval,
)


def scope(results: Results) -> str:
    """What was audited."""
    text = counted(results.n_rows, "weighted row" if results.weighted else "row")
    if results.n_clusters is not None:
        text += f" from {counted(results.n_clusters, 'cluster')}"
    measured, impact = results.outcomes, results.impacts and results.impacts.model
    if impact and impact.has_probabilities:
        count = np.count_nonzero(~impact.tables[0].unknown)
        text += f", in {counted(int(count), 'group')} known as probabilities"
    elif impact and impact.tables:
        columns = [printable(each.names[0]) for each in impact.tables if len(each.names) == 1]
        text += f", by {joined(columns)}" * (columns != ["group"])
    elif measured and (groups := measured.groups).names:
        by = " and ".join(map(printable, groups.names))
        if measured.overlapping:
            by = " or ".join(dict.fromkeys(printable(key[0].column) for key in groups.keys))
        kind = "intersectional group" if len(groups.names) > 1 else "group"
        text += f", in {counted(len(groups.keys), kind)}" + f" by {by}" * (by != "group")
    text += "."
    if measured and measured.n_rows < results.n_rows:
        text += f" Errors are of the {measured.n_rows:,} with an outcome."
    if measured and measured.positive_label is not None:
        text += f" The positive label is {value_name(measured.positive_label)}."
    if impact and impact.favorable_label is not None:
        text += f" The favourable decision is {value_name(impact.favorable_label)}."
    has_baseline = (measured and measured.baseline) or (
        results.impacts and results.impacts.baseline
    )
    if has_baseline and results.baseline_name:
        text += f" The baseline is {printable(results.baseline_name)}."
    level = f"{100 * results.confidence:g}% confidence intervals"
    text += f" Ranges are {level}" + ", widened for the proxy's bias" * bool(
        impact and impact.has_probabilities
    )
    return f"{text}. {NOT_LEGAL_ADVICE}" if impact else f"{text}."


def outcome_findings(measured: Measurements) -> list[Finding]:
    """The most important first, after the verdict."""
    return [*(_changes(measured) if measured.baseline else _levels(measured)), *diagnosis(measured)]


def verdict(measured: Measurements) -> Finding:
    """How the worst off fare against the baseline."""
    focus, headline = measured.model[measured.focus], measured.headline
    if measured.has_inferred_groups:
        return (
            "No verdict",
            "It would be about the group that is worst off, and the groups are only probabilities.",
        )
    if headline is None:
        return "No verdict", f"The {focus.metric.title} is undefined: {focus.reason}."
    text = "The model and the baseline give the same outputs for every row."
    if not measured.same_as_baseline:
        subject = f"The {verdict_subject(measured)}"
        comparison = measured.comparisons.get(measured.focus)
        if not measured.risk and comparison and comparison.left_out:
            compared = counted(
                len(focus.ranking) - comparison.left_out, PART_NOUNS[focus.metric.by]
            )
            subject = f"Of the {compared} with enough rows to compare, the {extreme(focus.metric)}"
        text = _moved(subject, headline, focus.metric)
    return f"Verdict: {headline.verdict}", text


def verdict_subject(measured: Measurements) -> str:
    focus = measured.model[measured.focus]
    if measured.risk:
        return f"worst-case {focus.metric.title} under {measured.risk.uncertainty!r}"
    if len(focus.keys) == 1:
        return focus.metric.title
    return extreme_of_parts(focus, measured)


def extreme_of_parts(breakdown: Breakdown, measured: Measurements) -> str:
    """Such as "highest error rate of any group"."""
    metric = breakdown.metric
    if metric.by != "group" and metric.is_rate and measured.positive_label is not None:
        among = " in any group" * bool(measured.groups.names and metric.by == "cell")
        return f"highest false-negative or false-positive rate{among}"
    return f"{extreme(metric)} of any {PART_NOUNS[metric.by]}"


def leading_breakdowns(measured: Measurements) -> list[Breakdown]:
    """The ways of dividing the rows that deserve a finding: the focus, then the error rates."""
    names = [measured.focus]
    if measured.classes is not None:
        names += ["error"] * (measured.focus != "accuracy")
        names += ["cell_error" if measured.groups.names else "class_error"]
        if not measured.groups.names:  # A group-label pair is then just a class.
            names = [name.replace("cell_", "class_") for name in names]
    breakdowns = [measured.model[name] for name in dict.fromkeys(names)]
    return [each for each in breakdowns if len(each.ranking) > 1]


def _worst_parts(measured: Measurements) -> list[Finding]:
    found = []
    for breakdown in leading_breakdowns(measured):
        noun, text = PART_NOUNS[breakdown.metric.by], _worst(breakdown.worst, breakdown, measured)
        if not breakdown.worst.stands_out:
            text += f" No {noun} stands out: the differences may be chance."
        lead = extreme(breakdown.metric) + f" of any {noun}" * (noun != "group")
        found.append((capitalised(lead), text))
    return found


def _levels(measured: Measurements) -> list[Finding]:
    found, focus = _worst_parts(measured), measured.model[measured.focus]
    metric = focus.metric
    if measured.risk:
        risk = measured.risk
        value = with_interval(risk.estimate, metric)
        text = f"Under {risk.uncertainty!r} the {metric.title} is {value}."
        if (observed := number(risk.observed, metric)) != number(risk.estimate.estimate, metric):
            text += f" It is {observed} before adjusting for sampling noise."
        found.insert(0, ("Worst case", text))
    if not focus.overall.reason:
        value = with_interval(focus.overall, metric)
        found.append(("On average", f"The {metric.title} is {value}."))
    return found


def _changes(measured: Measurements) -> list[Finding]:
    focus, headline = measured.model[measured.focus], measured.headline
    if headline is None and not measured.has_inferred_groups:
        return []
    if measured.same_as_baseline:
        return _levels(measured) + _decisions(measured)
    metric, comparison = focus.metric, measured.comparisons.get(measured.focus)
    found = []
    if headline and not measured.risk and comparison and len(focus.keys) > 1:
        if comparison.left_out:
            found.append(("Too small to judge", _left_out(measured, comparison)))
        for lead, worst in ("baseline", headline.baseline), ("model", headline.model):
            assert isinstance(worst, WorstGroup)
            found.append(
                (f"{capitalised(extreme(metric))} under the {lead}", _worst(worst, focus, measured))
            )

    if measured.risk:
        found += _worst_parts(measured)

    found += [(f"On average: {told}", text) for told, text in on_average(measured)]
    loss = measured.comparisons.get("log_loss")
    if loss and metric.name != "log_loss" and loss.overall.difference.estimate != 0:
        text = _moved("The overall log loss", loss.overall, measured.model["log_loss"].metric)
        found.append((f"The probabilities: {loss.overall.verdict}", text))
    return found + _decisions(measured)


def on_average(measured: Measurements) -> list[tuple[str, str]]:
    """The verdict over all rows and its sentence, by the usual metric and by the focus."""
    metric, usual = measured.model[measured.focus].metric, measured.groups.metric
    usual = metric if metric.source == usual.name else usual
    found: list[tuple[str, str]] = []
    for each in [usual] if metric.title == usual.title else [usual, metric]:
        overall = measured.comparisons[each.name].overall
        found.append((overall.verdict, _moved(f"The overall {each.title}", overall, each)))
    return found


def _decisions(measured: Measurements) -> list[Finding]:
    """A lower worst case is often bought with far fewer approvals, or far more alarms."""
    if not measured.decision_shares:
        return []
    ours, theirs = measured.decision_shares
    labels = sorted(ours, key=lambda label: -round(abs(ours[label] - theirs[label]), 9))
    text = f"The model predicts {shares_of(ours, labels)}."
    if not measured.same_as_baseline:
        text += f" The baseline predicts {shares_of(theirs, labels)}."
    return [("Decisions", text)]


def _left_out(measured: Measurements, comparison: Comparison) -> str:
    ours, theirs = measured.model[measured.focus], measured.baseline[measured.focus]
    metric, noun = ours.metric, PART_NOUNS[ours.metric.by]
    text = f"The verdict leaves out {counted(comparison.left_out, noun)} with too few rows."
    if contrary := comparison.contrary:
        part = [*map(public_key, ours.keys)].index(contrary[0])
        after, before = (number(each.estimate[part], metric) for each in (ours, theirs))
        text += (
            f" The figures point the other way in {len(contrary):,} of them: "
            f"{full_name(contrary[0], ours, measured)} ({counted(ours.rows[part], 'row')}) is at "
            f"{after}, against {before} for the baseline."
        )
    elif metric.direction * (ours.worst.estimate - comparison.worst.model.estimate) > 0:
        text += (
            f" With every {noun} counted, this is the {extreme(metric)}. "
            f"{_worst(ours.worst, ours, measured)}"
        )
    return text


def _moved(subject: str, change: Change, metric: Metric) -> str:
    difference = change.difference
    unit = " points" if metric.is_rate else ""
    is_open = math.isinf(difference.high - difference.low) and change.verdict.startswith("no")
    return (
        f"{subject} is {number(change.model.estimate, metric)}, against "
        f"{number(change.baseline.estimate, metric)} for the baseline: a change of "
        f"{signed(difference.estimate, metric)}{unit} "
        f"({signed_interval(difference, metric)})."
    ) + " The losses are too heavy-tailed to judge this from so few rows." * is_open


def _worst(worst: WorstGroup, breakdown: Breakdown, measured: Measurements) -> str:
    """The interval gets its own sentence, because it is not about the named group alone."""
    metric, subject = breakdown.metric, full_name(worst.group, breakdown, measured)
    if metric.by == "group":
        subject = f"the {metric.title} for {subject}"
    pooled, observed = number(worst.estimate, metric), number(worst.observed, metric)
    aside = "" if pooled == observed else f" after adjusting for sampling noise ({observed} before)"
    return (
        f"{capitalised(subject)} ({counted(worst.rows, 'row')}) is {pooled}{aside}. The confidence "
        f"interval for the {'lowest' if metric.direction < 0 else 'highest'} value, wherever that "
        f"truly lies, is {interval(worst, metric)}."
    )
