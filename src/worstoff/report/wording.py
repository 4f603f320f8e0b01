"""How numbers and users' names are written."""

from typing import Any

from worstoff.errors import printable
from worstoff.measure.breakdown import Breakdown
from worstoff.measure.estimates import Estimate, WorstGroup
from worstoff.measure.metrics import Metric


def value_name(value: Any) -> str:
    if value is None:
        return "(missing)"
    text = printable(str(value))
    # Quotes keep apart names that would otherwise look alike, alone or in a list.
    return f'"{text}"' if not text or text != text.strip() or ", " in text else text


def short_name(key: tuple[Any, ...]) -> str:
    return ", ".join(map(value_name, key)) or "all rows"


def full_name(group: Any, breakdown: Breakdown) -> str:
    """Such as "sex: Female, income: >50K"."""
    key = (group,) if len(breakdown.names) == 1 else group
    pairs = zip(breakdown.names, key, strict=True)
    return (
        ", ".join(f"{printable(name)}: {value_name(value)}" for name, value in pairs) or "all rows"
    )


def number(value: float, metric: Metric) -> str:
    if metric.is_rate:
        return f"{value:.1%}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:#.4g}".rstrip(".")


def signed(value: float, metric: Metric) -> str:
    """A difference. For a rate it is in percentage points."""
    if value == 0:
        return "0"
    if metric.is_rate:
        return f"{100 * value:+.1f}"
    return f"{value:+,.0f}" if 100 <= abs(value) < 1e12 else f"{value:+.3g}"


def interval(estimate: Estimate | WorstGroup, metric: Metric) -> str:
    return f"{number(estimate.low, metric)} to {number(estimate.high, metric)}"


def signed_interval(difference: Estimate, metric: Metric) -> str:
    return f"{signed(difference.low, metric)} to {signed(difference.high, metric)}"


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
