"""The order in time of periods' labels. It is never guessed: a doubtful one is an error.

A label with a year says where it belongs. Any other is taken as a count, unless the numbers or the
order of the rows suggest that it starts again, as weeks do each year.
"""

import datetime
import re
from typing import Any

import numpy as np

from worstoff.arrays import Ints
from worstoff.data.labels import are_numbers
from worstoff.errors import InputError, listed

CYCLES = 4, 12, 31, 52, 53, 366
"""Where the numbers of quarters, months, days and weeks start again."""
MOST_RUNS, SHORTEST_RUN = 25, 4
"""Rows have an order if each period comes in at most so many runs, of so many rows on average."""
_MONTHS = (
    "january february march april may june july august september october november december".split()  # noqa: SIM905
)
_YEAR = r"(?:19|20)\d\d"


def places_in_time(labels: list[Any], codes: Ints) -> list[Any]:
    """For each label, something that sorts as the times do. `codes` are the rows' labels."""
    if len(labels) == 1:
        return labels
    if are_numbers(labels):
        return _of_counts(labels, labels, codes)
    if all(isinstance(each, str) for each in labels):
        return _of_text(labels, codes)
    try:
        sorted(labels)
    except TypeError:
        raise _unordered(labels, "They are of different types") from None
    return labels


def _of_text(labels: list[str], codes: Ints) -> list[Any]:
    try:
        moments = [datetime.datetime.fromisoformat(each.strip()) for each in labels]
        return [each.replace(tzinfo=each.tzinfo or datetime.UTC) for each in moments]
    except ValueError:
        pass
    forms, numbers = zip(*map(_parsed, labels), strict=True)
    form = forms[0] if len(set(forms)) == 1 else ""
    if re.fullmatch(r"[^\W\dYMN]*N", form):  # As in 7, W07 or week 7, but not t-7 or 7 days ago.
        return _of_counts(labels, [each["N"][0] for each in numbers], codes)
    if form == "M":
        return _of_months(labels, [each["M"][0] for each in numbers], codes)
    if form in ("M-N", "MN", "N-M"):  # The 26 of Mar-26 is a year if that gives months in a row.
        months = [12 * each["N"][0] + each["M"][0] for each in numbers]
        if np.ptp(months) < len(set(months)):
            return months
    if form.count("Y") == 1 and len(re.findall("[MN]", form)) <= 2:
        return _of_dates(labels, numbers, is_year_first=form.find("Y") < form.find("N"))
    raise _unordered(labels, "They are neither dates with a full year nor counts, in one form")


def _parsed(label: str) -> tuple[str, dict[str, list[int]]]:
    """Its form, with Y for a year, M for a month's name and N for a number, and their values."""
    form, numbers = "", {"Y": list[int](), "M": [], "N": []}
    for word in re.findall(r"^-?\d+$|\d+|[^\W\d_]+|[-.]", label.strip().casefold()):
        months = [at + 1 for at, name in enumerate(_MONTHS) if name.startswith(word)]
        if word[-1].isdecimal():
            role, value = "Y" if re.fullmatch(_YEAR, word) else "N", int(word)
        elif months and len(word) >= 3:
            role, value = "M", months[0]
        else:
            form += word
            continue
        form += role
        numbers[role].append(value)
    return form, numbers


def _of_dates(
    labels: list[str], numbers: list[dict[str, list[int]]], is_year_first: bool
) -> list[Any]:
    places = [(*each["Y"], *each["M"], *each["N"]) for each in numbers]
    if is_year_first or len(numbers[0]["N"]) < 2:
        return places
    # 01/02/2026 has two readings. Those that are possible must agree on the order.
    readings = [places, [(year, month, day) for year, day, month in places]]
    possible = [each for each in readings if all(month <= 12 for _, month, _ in each)]
    orders = {tuple(sorted(range(len(each)), key=each.__getitem__)) for each in possible}
    if len(orders) != 1:
        raise _unordered(labels, "It is not clear which part is the month and which the day")
    return possible[0]


def _of_months(labels: list[str], months: list[int], codes: Ints) -> list[int]:
    """With no year, only the rows can show that each month comes once, and which is the first."""
    runs = _runs(np.array(months)[codes])
    steps = set((np.diff(runs) % 12).tolist())
    if len(runs) > 12 or steps not in (set(), {1}, {11}):
        raise _unordered(labels, "They have no year, and the rows do not come month by month")
    first = int(runs[-1 if steps == {11} else 0])
    return [(month - first) % 12 for month in months]


def _of_counts(labels: list[Any], numbers: list[Any], codes: Ints) -> list[Any]:
    if any(each % 1 for each in numbers):
        raise _unordered(labels, "They are not whole numbers, and 2026.1 may mean 2026.10")
    counts, ranks = np.unique(np.array(numbers, np.float64), return_inverse=True)
    texts = [f"{each:.0f}" for each in counts]
    for rest in "", r"[0-5]\d", r"(0\d|1[0-2])[0-3]\d":  # As in 2026, 202603 and 20260331.
        if all(re.fullmatch(_YEAR + rest, each) for each in texts):
            return numbers
    first, last, leap = counts[0], counts[-1], np.diff(counts).max(initial=1)
    if first > 0 and any(last <= cycle < last + leap - first for cycle in CYCLES):
        raise _unordered(labels, "They have a gap, and may start again with a new year or month")
    if leap >= 99 and last < 1e8:
        raise _unordered(labels, "They leap, as dates do that are written without the year first")
    if _is_out_of_order(ranks[codes]):
        raise _unordered(
            labels,
            "The rows come in another order, as if the numbers started again",
            "If their own order is right, sort the rows by period. Otherwise give them",
        )
    return numbers


def _is_out_of_order(ranks: Ints) -> bool:
    """Rows that have an order must meet the periods one by one and end in the last, or reversed."""
    runs = _runs(ranks)
    if len(runs) > min(MOST_RUNS * (ranks.max() + 1), len(ranks) / SHORTEST_RUN):
        return False
    met = [*dict.fromkeys(runs.tolist()), runs[-1]]
    return met not in (sorted(met), sorted(met, reverse=True))


def _runs(values: Ints) -> Ints:
    """One value for each stretch of equal ones."""
    return values[np.append(True, values[1:] != values[:-1])]


def _unordered(labels: list[Any], reason: str, remedy: str = "Give them") -> InputError:
    return InputError(
        f"The periods {listed(labels, 4)} cannot be put in order. {reason}. {remedy} as dates, "
        f"with the year first as in 2026-03 or 2026-W09, or as 1, 2, 3 and so on."
    )
