"""Stated limits on an audit's figures, for a pipeline to pass or fail."""

import math
import re
from dataclasses import dataclass
from typing import Any

from worstoff.errors import InputError, suggestion

RULES = {
    "estimate": "the estimate is beyond it",
    "proven": "the whole interval is beyond it",
    "possible": "any of the interval is beyond it",
}


@dataclass(frozen=True)
class Limit:
    """A limit as it was stated, and the figure that it is about. An undefined figure fails."""

    text: str
    passed: bool
    estimate: float
    low: float
    high: float
    reason: str | None


def check_limit(text: str, figures: dict[str, tuple[Any, int, bool]], rule: str) -> Limit:
    """`figures` has, by name, an estimate, the way it gets worse or 0, and if it is a share."""
    found = re.fullmatch(r"\s*(.+?)\s*(<=|>=)\s*([-+]?[\d.]+(?:e[-+]?\d+)?)\s*(%?)\s*", str(text))
    try:
        name, relation, number, percent = found.groups() if found else ()
        bound = float(number) / (100 if percent else 1)
    except ValueError:
        raise InputError(
            f"The limit {text!r} cannot be read. Write a name, <= or >=, and a number, as in "
            f"error<=0.2."
        ) from None
    if name not in figures:
        raise InputError(f"This audit has no figure {name!r} to limit. {suggestion(name, figures)}")
    (figure, direction, is_share), sign = figures[name], 1 if relation == "<=" else -1
    if direction == -sign:
        wanted = "<=" if direction > 0 else ">="
        raise InputError(f"{name!r} gets worse the other way, so its limit needs {wanted}.")
    if is_share and not 0 <= bound <= 1:
        raise InputError(f"{name!r} is a share, so write its limit as 0.2 or 20%.")
    best, worst = sorted([sign * figure.low, sign * figure.high])
    judged = {"estimate": sign * figure.estimate, "proven": best, "possible": worst}[rule]
    passed = not math.isnan(figure.estimate) and judged <= sign * bound
    return Limit(text.strip(), passed, figure.estimate, figure.low, figure.high, figure.reason)
