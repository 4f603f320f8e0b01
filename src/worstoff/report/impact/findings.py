"""What an impact audit found, in plain sentences."""

from collections.abc import Iterator

from worstoff.audits.impact.tables import ImpactTable
from worstoff.errors import printable
from worstoff.report.impact.answer import ADJUSTED, RATIO, stated
from worstoff.report.impact.view import ImpactView, columns_of
from worstoff.report.wording import Finding, capitalised, counted, extreme, joined

MOST_NAMED = 3


def impact_findings(view: ImpactView) -> Iterator[Finding]:
    if view.is_range:
        yield "Groups are probabilities", _proxy(view)
    if RATIO in view.metrics:
        yield from _lowest(view)
    if ADJUSTED in view.metrics:
        yield "With controls", _controls(view)
    for name in view.error_names[:1]:
        if found := view.extreme(name):
            text = f"It may be that of {found[0].full_name}, {stated(view, name, *found)}."
            yield capitalised(extreme(view.metrics[name])), text
    unknown = [_unknown(each) for each in view.impact.tables if each.unknown.any()]
    if unknown:
        text = "They are counted and shown, but have no ratio and are never the reference."
        yield "Unknown groups", f"The group is unknown for {'; '.join(unknown)}. {text}"


def _lowest(view: ImpactView) -> Iterator[Finding]:
    flagged = view.flagged(RATIO)
    for member, worst in view.extremes(RATIO):
        people = (
            f"{'about ' * view.is_range}{member.people} of {member.table.rows.sum():,.0f} people"
        )
        text = (
            f"The lowest impact ratio is {stated(view, RATIO, member, worst)}, for {member.name} "
            f"({people}) against {member.reference.name}."
        )
        if "shortfall" in view.metrics and worst.observed < 1:
            text += f" The shortfall, in people, is {view.figure('shortfall', member)}."
        names = [each.name for each in flagged if each.table is member.table]
        if len(names) > MOST_NAMED:
            names[MOST_NAMED:] = [f"{len(names) - MOST_NAMED:,} more"]
        if names:
            text += f" Significantly below the reference: {'; '.join(names)}."
        else:
            ends = view.between(RATIO, worst.low, worst.high)
            text += f" No gap is statistically significant; the lowest ratio could be {ends}."
        yield f"By {columns_of(member.table)}", text


def _controls(view: ImpactView) -> str:
    text = f"The controls are {joined([*map(printable, view.impact.controls)])}."
    if lowest := view.extreme(ADJUSTED):
        member = lowest[0]
        text += (
            f" Allowing for them, the lowest ratio is {stated(view, ADJUSTED, *lowest)}, for "
            f"{member.full_name}, whose raw ratio is {view.figure(RATIO, member)}."
        )
    return (
        f"{text} Controls can themselves carry discrimination, so a gap that they explain is not "
        f"thereby justified."
    )


def _proxy(view: ImpactView) -> str:
    text = (
        "Each figure is a range, which allows for the proxy's bias as well as for chance. It rests "
        "on assumptions that usually hold, and can still miss."
    )
    if known := view.impact.proxy_known_rows:
        return f"{text} The group is known in {counted(known, 'row')}, which measure that bias."
    return f"{text} Rows whose group is known would narrow it."


def _unknown(table: ImpactTable) -> str:
    count = table.rows[table.unknown].sum()
    return f"{count:,.0f} ({count / table.rows.sum():.1%}) by {columns_of(table)}"
