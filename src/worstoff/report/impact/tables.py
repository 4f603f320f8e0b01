"""The tables of an impact audit."""

import math
from dataclasses import replace

from worstoff.audits.impact.tables import UNKNOWN, ImpactTable
from worstoff.errors import printable
from worstoff.report.impact.view import RATIOS, ImpactView, Member, columns_of, listed_members
from worstoff.report.tables import MOST_COLUMNS, Entry, TextTable
from worstoff.report.wording import beside, capitalised, joined

_NONE = Entry("\N{EN DASH}")
_ESTIMATORS = {"weighted": "Weighted", "regression": "By regression", "known": "From known rows"}


def impact_table(
    view: ImpactView, table: ImpactTable, most: int | None, is_brief: bool = False
) -> TextTable:
    """Every figure of each group. A brief one has only the impact ratio's interval."""
    members = listed_members(table, most)

    def column(name: str) -> list[Entry]:
        entries = [entry(view, name, each) for each in members]
        return [Entry(each.text) for each in entries] if is_brief else entries

    def counts(values: list[float]) -> list[Entry]:
        return [Entry(f"{values[each.at]:,.0f}") for each in members]

    columns = {"Expected people" if view.is_range else "People": counts(table.rows.tolist())}
    if not view.is_range:
        columns["Favoured"] = counts(table.favorable_rows.tolist())
    columns["Rate"] = column("favorable_rate")
    columns["Ratio" if is_brief else "Impact ratio"] = column(RATIOS[0])
    if is_brief and not view.is_range:
        columns["Interval"] = [Entry(entry(view, RATIOS[0], each).detail) for each in members]
    if RATIOS[1] in table.figures:
        columns["Adjusted" if is_brief else "Adjusted ratio"] = column(RATIOS[1])
    if not view.is_range:
        columns["Exact p" if view.impact.is_test_exact else "p-value"] = [*map(_p_value, members)]
    for name, heading in ("shortfall", "Shortfall"), ("standardized_mean_difference", "SMD"):
        columns |= {heading: column(name)} if name in table.figures else {}
    notes = [_reference_note(table), *_reasons(table, members), _rest(table, members)]
    if any(each.is_flagged(name) for each in members for name in RATIOS if name in table.figures):
        notes.append("* Significantly below 1, corrected for multiple comparisons.")
    title = f"{'Impact' if view.impact.median is None else 'Scoring'} by {columns_of(table)}"
    return by_member(title, table, members, columns, notes)


def terminal_tables(view: ImpactView, most: int) -> list[TextTable]:
    shown, found = None if view.impacts.preset else most, []
    for own in view.with_scoring if "impact_ratio" in view.metrics else []:
        found += [impact_table(own, each, shown, is_brief=True) for each in own.impact.tables]
    if found:
        found[-1] = replace(found[-1], footnote=f"{found[-1].footnote} {key_to_columns(view)}")
    if found and view.baseline:
        found += (
            baseline_table(view, view.baseline, at, shown) for at in range(len(view.impact.tables))
        )
    return found + [
        one for each in view.impact.tables for one in error_tables(view, each, shown)[:1]
    ]


def key_to_columns(view: ImpactView) -> str:
    """What the headings of `impact_table` mean."""
    text = (
        f"The rate is the share of a group who get {view.favoured}, and the impact ratio is that "
        f"rate over the reference group's."
    )
    if view.impact.controls:
        text += (
            f" The adjusted ratio allows for {joined([*map(printable, view.impact.controls)])}, "
            f"and controls can themselves carry discrimination."
        )
    if "shortfall" in view.metrics:
        text += " The shortfall is how many more people would get it at the reference's rate."
    if not view.is_range:
        text += " The p-value is from Fisher's two-sided test against the reference"
        text += "." if view.impact.is_test_exact else ", on effective counts, so it is approximate."
    if "standardized_mean_difference" in view.metrics:
        way, sign = "Lower", "positive"
        if view.impact.higher_is_favorable:
            way, sign = "Higher", "negative"
        text += (
            f" SMD is the standardised mean difference of the score from the reference's. {way} "
            f"scores are favourable, so a {sign} SMD is to the group's disadvantage."
        )
    return text


def baseline_table(view: ImpactView, theirs: ImpactView, index: int, most: int | None) -> TextTable:
    """The two models' rates and ratios, side by side."""
    table, other = view.impact.tables[index], theirs.impact.tables[index]
    members = listed_members(table, most)
    if (lowest := Member(table, int(other.ranking[0]))).at not in [each.at for each in members]:
        members.append(lowest)
    columns = {
        f"{whose} {heading}": [entry(own, name, Member(source, each.at)) for each in members]
        for name, heading in [("favorable_rate", "rate"), ("impact_ratio", "impact ratio")]
        for whose, own, source in [("Baseline's", theirs, other), ("Model's", view, table)]
    }
    notes = [_rest(table, members)]
    if other.reference not in (None, table.reference):
        notes.append(f"The baseline's reference is {Member(other, 0).reference.name}.")
    title = f"The baseline and the model, by {columns_of(table)}"
    return by_member(title, table, members, columns, notes)


def estimator_table(view: ImpactView, table: ImpactTable, most: int | None) -> TextTable:
    """Where groups are probabilities: what each ratio's range is made from."""
    members, figures = listed_members(table, most), table.figures["impact_ratio"]
    columns = {"Range": [entry(view, "impact_ratio", each) for each in members]}
    for name, heading in _ESTIMATORS.items():
        if name in figures.details:
            values = (figures.details[name][each.at] for each in members)
            written = (
                math.isfinite(each) and view.written("impact_ratio", each) for each in values
            )
            columns[heading] = [Entry(each) if each else _NONE for each in written]
    note = (
        "Weighting by the probabilities tends to understate a gap, and regression to overstate "
        "it. Quote the range, and neither figure alone."
    )
    return by_member(
        "What the range of each impact ratio rests on", table, members, columns, [note]
    )


def error_tables(view: ImpactView, table: ImpactTable, most: int | None) -> list[TextTable]:
    """Where groups are probabilities: the range of each measure of error."""
    members, names, width = listed_members(table, most), view.error_names, MOST_COLUMNS - 2
    found = []
    for start in range(0, len(names), width):
        columns = {
            capitalised(view.title(name)): [entry(view, name, each) for each in members]
            for name in names[start : start + width]
        }
        title = f"Errors by {columns_of(table)}"
        found.append(by_member(title, table, members, columns, [_rest(table, members)]))
    return found


def cutoff_table(view: ImpactView) -> TextTable:
    """For the group that is lowest now in each table, at every other cut-off."""
    lowest = [each for each, _ in view.extremes("impact_ratio")][-MOST_COLUMNS + 2 :]
    curves = [(each.at, each.table.curve) for each in lowest if each.table.curve]
    first, rows = curves[0][1], []
    for row in range(len(first.cutoffs))[:: 1 + (len(first.cutoffs) > 10)]:
        entries = [Entry(f"{first.cutoffs[row]:g}"), Entry(f"{first.overall_rates[row]:.1%}")]
        for at, curve in curves:
            value, low, high = (each[row, at] for each in (curve.estimate, curve.low, curve.high))
            ends = view.between("impact_ratio", low, high)
            entries.append(
                _NONE if math.isnan(value) else Entry(view.written(RATIOS[0], value), ends)
            )
        rows.append(entries)
    header = ["Cut-off", "Share favoured", *(each.full_name for each in lowest)]
    side = "from the cut-off up" if view.impact.higher_is_favorable else "below the cut-off"
    title = "The impact ratio at each cut-off, for the groups that are lowest now"
    return TextTable(title, header, rows, f"Scores {side} are favoured.")


def entry(view: ImpactView, name: str, member: Member) -> Entry:
    figures = member.table.figures[name]
    if math.isnan(figures.estimate[member.at]):
        return _NONE
    text = view.figure(name, member) + " *" * member.is_flagged(name)
    if view.is_range or figures.low[member.at] == figures.high[member.at]:
        return Entry(text)
    return Entry(text, view.interval(name, member))


def by_member(
    title: str,
    table: ImpactTable,
    members: list[Member],
    columns: dict[str, list[Entry]],
    notes: list[str],
) -> TextTable:
    rows = [
        [Entry(member.name, _standing(member)), *entries]
        for member, *entries in zip(members, *columns.values(), strict=True)
    ]
    return TextTable(title, [columns_of(table), *columns], rows, " ".join(filter(None, notes)))


def _standing(member: Member) -> str:
    if member.table.unknown[member.at]:
        return "" if None in member.table.keys[member.at] else "unknown"
    return "under 2%" if member.table.too_small[member.at] else "reference" * member.is_reference


def _p_value(member: Member) -> Entry:
    value = member.table.figures["impact_ratio"].details["p_value"][member.at]
    if math.isnan(value):
        return _NONE
    return Entry("<0.001" if value < 0.001 else beside(value, [0.05], 3))


def _reference_note(table: ImpactTable) -> str:
    if table.reference is None:
        return ""
    why = "as named" if table.is_reference_named else "chosen for its high rate"
    return f"The reference is {Member(table, table.reference).name}, {why}."


def _reasons(table: ImpactTable, members: list[Member]) -> list[str]:
    reasons = (table.figures["impact_ratio"].reasons[each.at] for each in members)
    found = (each.replace(UNKNOWN, "it is unknown") for each in dict.fromkeys(reasons) if each)
    return [f"A group has no ratio if {each}." for each in found]


def _rest(table: ImpactTable, members: list[Member]) -> str:
    if not (count := len(table.keys) - len(members)):
        return ""
    return f"Of {len(table.keys):,} groups, {count:,} are not shown: the JSON output has them all."
