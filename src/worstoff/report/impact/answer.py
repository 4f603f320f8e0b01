"""The first screen of an impact audit: the lowest ratio, and how sure that is."""

from worstoff.audits.estimates import WorstGroup
from worstoff.audits.impact.tables import FOUR_FIFTHS, Impact
from worstoff.audits.limits import ROUNDING
from worstoff.report.impact.charts import figure_chart, lowest_members, titled_chart
from worstoff.report.impact.view import RATIOS, ImpactView, Member, columns_of
from worstoff.report.page import Answer, Chart, KeyFigure
from worstoff.report.wording import Finding, counted, extreme, span

RATIO, ADJUSTED = RATIOS


def impact_answer(view: ImpactView, most: int) -> Answer:
    question = f"Do some groups get {view.favoured} less often than others?"
    if (lowest := view.extreme(RATIO)) is None:
        return overall_answer(view.impact, str(view.impact.tables[0].worst[RATIO].reason))
    member, worst = lowest
    ours, theirs = (view.figure("favorable_rate", each) for each in (member, member.reference))
    sentence = (
        f"The lowest impact ratio is {stated(view, RATIO, member, worst)}, for "
        f"{member.full_name} ({_people(member)}), of whom {ours} get {view.favoured}, against "
        f"{theirs} for {member.reference.name}."
    )
    if view.is_range:
        sentence = _range_sentence(view, member)
    also = [_reading(view, member), *_change(view)]
    if (scoring := view.scoring) and (found := scoring.extreme(RATIO)):
        text = f"The lowest ratio is {stated(scoring, RATIO, *found)}, for {found[0].full_name}."
        also.append(("By scoring rate", text))
    if count := sum(int(each.too_small.sum()) for each in view.impact.tables):
        text = f"The ratios leave out {count:,} of them. The summary of results has their rates."
        also.append(("Categories under 2%", text))
    return Answer(question, sentence, _figures(view), _chart(view, RATIO, member, most), also=also)


def _range_sentence(view: ImpactView, lowest: Member) -> str:
    """The range that reaches lowest is often a tiny group's, and says least."""
    surest = _by_upper_end(view)[0]
    sentence = (
        f"The impact ratio of {surest.name} against {surest.reference.name} is "
        f"{view.figure(RATIO, surest)}"
    )
    low = surest.table.figures[RATIO].low
    if low[lowest.at] < low[surest.at]:
        sentence += f", and that of {lowest.name} could be lower ({view.figure(RATIO, lowest)})"
    return f"{sentence}. These are ranges because the groups are known only as probabilities."


def _by_upper_end(view: ImpactView) -> list[Member]:
    """The groups whose ratio is most surely low come first."""
    members = lowest_members(view, RATIO, view.impact.tables, len(view.impact.tables[0].keys))
    others = [each for each in members if not each.is_reference] or members
    return sorted(others, key=lambda each: each.table.figures[RATIO].high[each.at])


def overall_answer(impact: Impact, reason: str = "no groups were given") -> Answer:
    rate = impact.favorable_rate
    figure = KeyFigure(
        "Share favoured", f"{rate.estimate:.1%}", f"{rate.low:.1%} to {rate.high:.1%}"
    )
    question = "Are some groups favoured less often than others?"
    return Answer(question, f"There is no impact ratio, because {reason}.", [figure])


def error_answer(view: ImpactView, name: str, most: int) -> Answer | None:
    """Where groups are probabilities, and no decision was named as favourable."""
    if name not in view.metrics or (found := view.extreme(name)) is None:
        return None
    (member, worst), subject = found, extreme(view.metrics[name])
    sentence = (
        f"The {subject} may be that of {member.full_name}, which is "
        f"{stated(view, name, member, worst)}: the groups are known only as probabilities."
    )
    question = "Whom does the model serve least well?"
    figures = _ranges(view, name, lowest_members(view, name, view.impact.tables, 4))
    return Answer(question, sentence, figures, _chart(view, name, member, most))


def stated(view: ImpactView, name: str, member: Member, worst: WorstGroup) -> str:
    """The figure of the group that is worst off, with what must be said beside it."""
    observed = view.figure(name, member)
    if view.is_range:
        return f"in the range {observed}"
    judged = view.written(name, worst.estimate)
    return judged if judged == observed else f"{judged} allowing for noise ({observed} as observed)"


def _people(member: Member) -> str:
    return f"{member.people} {'person' if member.people == '1' else 'people'}"


def _reading(view: ImpactView, member: Member) -> Finding:
    """Against four fifths, and against chance. Neither test is a pass mark."""
    lowest = view.impact.lowest
    assert lowest
    estimate, low, high = lowest.estimate, lowest.low, lowest.high
    lead = "Above four fifths, which is a guide and not a pass mark"
    if high < FOUR_FIFTHS:
        lead = "Clearly below four fifths"
    elif estimate < FOUR_FIFTHS - ROUNDING and not view.is_range:
        lead = "Below four fifths, though not certainly"
    elif low < FOUR_FIFTHS:
        lead = "It could be below four fifths"
    allowing = "the proxy's bias and for chance" if view.is_range else "chance"
    text = f"Allowing for {allowing}, the lowest ratio of all is {view.between(RATIO, low, high)}."
    if not (flagged := view.flagged(RATIO)):
        return (
            lead,
            f"{text} No gap is statistically significant, which does not show that there is none.",
        )
    n_tables = len({each.table.names for each in flagged})
    text += f" The gap is statistically significant for {counted(len(flagged), 'group')}"
    text += f" in {n_tables} tables" * (n_tables > 1)
    if not view.is_range and not member.is_flagged(
        RATIO
    ):  # A few people's luck must not hide a real gap.
        other, ratio = flagged[0].full_name, view.figure(RATIO, flagged[0])
        text += f", though not for this one: the lowest is {ratio}, for {other}"
    return lead, f"{text}."


def _change(view: ImpactView) -> list[Finding]:
    if (change := view.impacts.change) is None or view.baseline is None:
        return []
    if change.difference.reason or (theirs := view.baseline.extreme(RATIO)) is None:
        return []
    difference = change.difference
    ends = span(difference.low, difference.high, "{:+.3f}".format)
    ratio = stated(view.baseline, RATIO, *theirs)
    text = f"The baseline's lowest ratio is {ratio}, for {theirs[0].full_name}."
    moved = ends if view.is_range else f"{difference.estimate:+.3f} ({ends})"
    return [(f"Impact against the baseline: {change.verdict}", f"{text} The change is {moved}.")]


def _figures(view: ImpactView) -> list[KeyFigure]:
    """The lowest ratio of each table, and then what else there is room for."""

    def key_figure(label: str, name: str, member: Member) -> KeyFigure:
        detail = f"{member.name}; {view.interval(name, member)}"
        judged = view.written(name, member.table.figures[name].for_limits[member.at])
        if judged != view.figure(name, member):
            detail = f"{member.name}, allowing for noise; {view.figure(name, member)} as observed"
        return KeyFigure(label, judged, detail)

    if view.is_range:
        return _ranges(view, RATIO, _by_upper_end(view)[:4])
    more = []
    if ADJUSTED in view.metrics and (adjusted := view.extreme(ADJUSTED)):
        more.append(key_figure("Lowest ratio after controls", ADJUSTED, adjusted[0]))
    (lacking,) = lowest_members(view, "shortfall", view.impact.tables, 1)
    more.append(key_figure("Largest shortfall, in people", "shortfall", lacking))
    extremes = sorted(view.extremes(RATIO), key=lambda each: each[1].estimate)[: 4 - len(more)]
    lowest = [key_figure(f"Lowest ratio by {columns_of(m.table)}", RATIO, m) for m, _ in extremes]
    overall = f"{view.impact.favorable_rate.estimate:.1%}"
    return [*lowest, *more, KeyFigure("Of all the people", overall, f"get {view.favoured}")][:4]


def _ranges(view: ImpactView, name: str, members: list[Member]) -> list[KeyFigure]:
    """Of the few worst groups, since no one of them can be called the worst."""
    return [
        KeyFigure(each.name, view.figure(name, each), f"the range of the {view.title(name)}")
        for each in members
    ]


def _chart(view: ImpactView, name: str, lowest: Member, most: int) -> Chart:
    """Each column alone, and of the intersectional groups one that is lower still."""
    tables = [each for each in view.impact.tables if len(each.names) == 1]
    members = lowest_members(view, name, tables, most)
    chart = titled_chart(view, name, members, " and by ".join(map(columns_of, tables)))
    if len(lowest.table.names) == 1:
        return chart
    caption = f"{chart.caption} The last row is the lowest intersectional group."
    return Chart(chart.title, figure_chart(view, name, [*members, lowest]), caption)
