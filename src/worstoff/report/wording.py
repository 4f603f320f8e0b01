"""How numbers and users' names are written."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from worstoff.audits.estimates import Estimate, WorstGroup
from worstoff.audits.groups.breakdown import Breakdown
from worstoff.audits.limits import ROUNDING, Limit
from worstoff.audits.measurements import Measurements
from worstoff.audits.metrics.definitions import Metric
from worstoff.data.partition import Level
from worstoff.errors import printable
from worstoff.objectives.limits import parse_limit

if TYPE_CHECKING:
    from worstoff.model_selection.tradeoff_curve import Candidate, Curve

WORSE = "significantly worse than the other rows, corrected for multiple comparisons"
PART_NOUNS = {"group": "group", "cell": "group-label pair", "class": "class"}
Finding = tuple[str, str]
"""A few words that lead, and the sentences that follow."""


def value_name(value: Any) -> str:
    if isinstance(value, Level):
        return f"{printable(value.column)}: {value_name(value.value)}"
    if value is None:
        return "(missing)"
    text = printable(str(value))
    # Quotes keep apart names that would otherwise look alike, alone or in a list.
    return f'"{text}"' if not text or text != text.strip() or ", " in text else text


def short_name(key: tuple[Any, ...]) -> str:
    return ", ".join(map(value_name, key)) or "all rows"


def full_name(group: Any, breakdown: Breakdown, measured: Measurements) -> str:
    """Such as "sex: Female, race: Black", or "the false-negative rate among Female"."""
    key = (group,) if len(breakdown.names) == 1 else group
    if breakdown.metric.by != "group":
        return f"the {part_name(key, breakdown, measured)}"
    pairs = zip(breakdown.names, key, strict=True)
    levels = (value if isinstance(value, Level) else Level(name, value) for name, value in pairs)
    return short_name(tuple(levels))


def part_name(key: tuple[Any, ...], breakdown: Breakdown, measured: Measurements) -> str:
    """A group's name. With a true label, the rate's: "false-negative rate among Female"."""
    if (metric := breakdown.metric).by == "group":
        return short_name(key)
    group, label = key[:-1], key[-1]
    rate = f"{metric.title} on class {value_name(label)}"
    if metric.is_rate and measured.positive_label is not None:
        rate = f"false-{'negative' if label == measured.positive_label else 'positive'} rate"
    # "Among 1" would say nothing without its column.
    pairs = zip(breakdown.names, group, strict=False)
    values = tuple(v if isinstance(v, str | Level) else Level(name, v) for name, v in pairs)
    return f"{rate} among {short_name(values)}" if group else rate


def extreme(metric: Metric) -> str:
    """Such as "highest error rate". To call its group the worst would say more than is known."""
    return f"{'lowest' if metric.direction < 0 else 'highest'} {printable(metric.title)}"


def bounds_on(limits: Iterable[Limit], *names: str) -> list[float]:
    return [parse_limit(each.text)[2] for each in limits if each.name in names]


def beside(value: float, bounds: Iterable[float], digits: int = 2, form: str = "f") -> str:
    """With more digits where rounding would put it on one of the `bounds`, or across one."""
    apart = [each for each in bounds if abs(value - each) > ROUNDING * abs(each)]
    while digits < 15 and any(
        (float(f"{value:.{digits}{form}}") - each) * (value - each) <= 0 for each in apart
    ):
        digits += 1
    return f"{value:.{digits}{form}}"


def number(value: float, metric: Metric, bounds: Sequence[float] = ()) -> str:
    """`bounds` are those of any limits on it."""
    if metric.is_rate:
        return beside(100 * value, [100 * each for each in bounds], 1) + "%"
    if any(math.isclose(value, each, rel_tol=1e-3) for each in bounds):
        return beside(value, bounds, 4, "g")
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:#.4g}".rstrip(".")


def points(value: float, metric: Metric, with_unit: bool = True) -> str:
    """A distance. Between rates it is in percentage points."""
    return f"{100 * value:.1f}{' points' * with_unit}" if metric.is_rate else f"{value:.3g}"


def signed(value: float, metric: Metric) -> str:
    """A difference. For a rate it is in percentage points."""
    if value == 0:
        return "0"
    if metric.is_rate:
        return f"{100 * value:+.1f}"
    return f"{value:+,.0f}" if 100 <= abs(value) < 1e12 else f"{value:+.3g}"


def span(low: float, high: float, written: Callable[[float], str]) -> str:
    if math.isinf(low) and math.isinf(high):
        return "unbounded on both sides"
    if math.isinf(high):
        return f"at least {written(low)}, with no upper bound"
    if math.isinf(low):
        return f"at most {written(high)}, with no lower bound"
    return f"{written(low)} to {written(high)}"


def interval(estimate: Estimate | WorstGroup, metric: Metric) -> str:
    return span(estimate.low, estimate.high, partial(number, metric=metric))


def with_interval(estimate: Estimate, metric: Metric) -> str:
    return f"{number(estimate.estimate, metric)} ({interval(estimate, metric)})"


def signed_interval(difference: Estimate, metric: Metric) -> str:
    return span(difference.low, difference.high, partial(signed, metric=metric))


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def joined(words: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def curve_titles(curve: Curve) -> tuple[str, str]:
    """Of the average loss, and of the worst case."""
    errors = "error rate" if curve.error_is_rate else "cost per row"
    loss = errors if curve.loss == "error" else curve.loss.replace("_", " ")
    return f"Average {errors if curve.has_classes else loss}", f"Worst-case {loss}"


def curve_numbers(curve: Curve, candidate: Candidate) -> tuple[str, str]:
    """Under those two titles."""
    error = ".1%" if curve.error_is_rate else ".4g"
    worst = error if curve.loss == "error" else ".4g"
    return format(candidate.error, error), format(candidate.worst, worst)


def size_name(candidate: Candidate) -> str:
    return "plain" if candidate.size is None else f"{candidate.size:g}"


def curve_choice(curve: Curve, max_cost: float | None) -> str:
    plain, chosen = curve.candidates[0], curve.candidates[curve.best(max_cost)]
    average, worst = (title.lower() for title in curve_titles(curve))
    if chosen is plain:
        within = "" if max_cost is None else " within the cost allowed"
        return (
            f"In cross-validation no {curve.parameter}{within} clearly lowered the {worst} "
            f"{curve.where}, so plain training was chosen."
        )
    before, after = curve_numbers(curve, plain), curve_numbers(curve, chosen)
    return (
        f"Cross-validation on the training rows chose {curve.parameter} {chosen.size:g}. There the "
        f"{worst} {curve.where} went from {before[1]} to {after[1]}, and the {average} from "
        f"{before[0]} to {after[0]}."
    )


def shares_of(decisions: dict[Any, float], labels: list[Any]) -> str:
    """For the first few `labels`, as in: "no" for 88.0% of the rows, and "yes" for 12.0%."""
    first, *others = (f"{value_name(each)} for {decisions[each]:.1%}" for each in labels[:5])
    return ", ".join([f"{first} of the rows", *others[:-1], f"and {others[-1]}"])
