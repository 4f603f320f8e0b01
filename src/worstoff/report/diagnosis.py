"""Findings beyond the focus: flagged groups, the meaning of scores, parity and slices."""

import numpy as np

from worstoff.audits.impact.tables import FOUR_FIFTHS
from worstoff.audits.measurements import Measurements
from worstoff.errors import printable
from worstoff.report.limits import rates_apart
from worstoff.report.wording import (
    WORSE,
    Finding,
    beside,
    capitalised,
    counted,
    number,
    points,
    short_name,
    value_name,
    with_interval,
)

MOST_NAMED = 3


def diagnosis(measured: Measurements) -> list[Finding]:
    return _flags(measured) + _meaning(measured) + _parity(measured) + _slices(measured)


def _flags(measured: Measurements) -> list[Finding]:
    groups = measured.groups
    if len(groups.keys) < 2:
        return []
    flagged = [m for m in measured.model.values() if m.metric.can_flag and m.flagged.any()]
    if not flagged:
        text = f"No group is {WORSE}. A problem in a small group could still go undetected."
        return [("No group is flagged", text)]
    counts = np.sum([each.flagged for each in flagged], axis=0)
    order = groups.ranking[np.argsort(-counts[groups.ranking], kind="stable")]
    order = order[counts[order] > 0]

    def name(part: int) -> str:
        titles = (printable(each.metric.title) for each in flagged if each.flagged[part])
        return f"{short_name(groups.keys[part])} ({', '.join(titles)})"

    named = map(name, order[:MOST_NAMED])
    more = f"; and {len(order) - MOST_NAMED:,} more" if len(order) > MOST_NAMED else ""
    text = f"{capitalised(WORSE)}: {'; '.join(named)}{more}."
    return [(f"{counted(len(order), 'group')} flagged", text)]


def _meaning(measured: Measurements) -> list[Finding]:
    found, what = [], "score" if measured.classes else "prediction"
    if gap := measured.calibration.gap:
        own = measured.model["own_gap"]
        metric, unit = own.metric, " of probability" if measured.classes else ""
        if is_shown := gap.low > 0 or own.worst.stands_out:
            lead = f"A {what} means different things in different groups"
            most = short_name(own.keys[own.ranking[0]])
            span = " to ".join(points(each, metric, False) for each in (gap.low, gap.high))
            text = (
                f"Among rows with the same {what}, a group's outcomes differ from everyone's by "
                f"{points(gap.estimate, metric)}{unit} on average ({span}). This sufficiency gap "
                f"is largest for {most}: {points(own.worst.estimate, metric)}."
            )
        else:
            lead = f"No sign that a {what}'s meaning depends on the group"
            text = (
                f"The sufficiency gap is at most about {points(gap.high, metric)}{unit} on average."
            )
        theirs = measured.baseline_calibration and measured.baseline_calibration.gap
        if theirs and theirs is not gap:
            figure = points(theirs.estimate, metric)
            if not (is_shown or theirs.low > 0):
                figure = f"at most about {points(theirs.high, metric)}"
            text += f" For the baseline it is {figure}."
        found.append((lead, text))
    error = measured.model["calibration_error"]
    if error.overall.low > (gap.high if gap else 0):
        text = (
            f"On average a {what} is {points(error.overall.estimate, error.metric)} away from the "
            f"mean outcome of the rows that get it."
        )
        found.append((f"The {what}s are miscalibrated", text))
    return found


def _parity(measured: Measurements) -> list[Finding]:
    difference = measured.parity.get("demographic_parity_difference")
    # With a favourable label, the impact audit says this and more.
    if difference is None or not difference.low > 0 or measured.favorable_label is not None:
        return []
    (decision, parity), *others = measured.parities.items()
    ratio = parity["demographic_parity_ratio"]
    observed, judged = (beside(each, [FOUR_FIFTHS]) for each in (ratio.observed, ratio.judged))
    aside = "" if observed == judged else f", or {judged} adjusted for sampling noise"
    ends = f"{ratio.low:.2f} to {ratio.high:.2f}"
    text = f"{rates_apart(measured, decision)}: a parity ratio of {observed}{aside} ({ends})."
    for other, theirs in others:
        figure = theirs["demographic_parity_ratio"].observed
        text += f" For the decision {value_name(other)} the observed ratio is {figure:.2f}."
    return [("Decisions differ by group", f"{text} The groups' true outcomes may differ too.")]


def _slices(measured: Measurements) -> list[Finding]:
    if measured.slices is None:
        return []
    if not measured.slices.confirmed:
        text = "No rule on the features picked out a weak spot that held up on held-out rows."
        return [("No weak slice", text)]
    firsts = {each.kind: each for each in reversed(measured.slices.confirmed)}
    found, what = [], "scores" if measured.classes else "predictions"
    for each in reversed(firsts.values()):
        where = f"Where {printable(each.rule)} ({each.share:.1%} of the rows),"
        if each.kind == "loss":
            metric = measured.model[measured.slices.metric].metric
            value, elsewhere = with_interval(each.value, metric), number(each.elsewhere, metric)
            text = f"{where} the {metric.title} is {value}, against {elsewhere} elsewhere."
            found.append(("Weak slice", text))
        else:
            size = points(abs(each.value.estimate), measured.model["calibration_error"].metric)
            text = f"{where} the {what} are {size} {each.kind.removeprefix('score ')}."
            found.append(("Miscalibrated slice", text))
    return found
