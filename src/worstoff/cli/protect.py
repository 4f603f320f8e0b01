"""`--protect`: a set, written as a word."""

from typing import Any

import worstoff as wo
from worstoff.errors import InputError, check_number, suggestion

CHOICES = ["auto", "groups", "groups-by-label", "classes", "cvar:0.5", "kl:0.1", "chi2:0.1", "none"]


def parse_protect(text: str, has_groups: bool, is_regression: bool) -> Any:
    name, colon, size = text.lower().partition(":")
    if name.startswith("groups") and not has_groups:
        raise InputError(f"--protect {text} needs --groups.")
    if name in ("groups-by-label", "classes") and is_regression:
        raise InputError(
            f"--protect {text} needs classes, but the target is read as a quantity. Protect "
            f"groups, or set --task classification."
        )
    plain = {
        "auto": "auto",
        "groups": wo.Groups(),
        "groups-by-label": wo.Groups(by_label=True),
        "classes": wo.Classes(),
        "none": wo.Empirical(),
    }
    if name in plain and not colon:
        return plain[name]
    sized = {"cvar": wo.CVaR, "kl": wo.KLBall, "chi2": wo.ChiSquareBall}
    if name not in sized:
        raise InputError(f"--protect cannot be {text!r}. {suggestion(text, CHOICES)}")
    try:
        number = float(size)
    except ValueError:
        raise InputError(f"--protect {name} needs a number, as in {name}:0.1.") from None
    check_number(
        f"The number in --protect {name}", number, 0, 1 if name == "cvar" else 1e9, above=True
    )
    return sized[name](number)
