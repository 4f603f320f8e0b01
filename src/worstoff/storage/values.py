"""Options and labels as JSON. What JSON lacks is an object with one key, which names the type."""

import datetime
import decimal
from typing import Any

import numpy as np

from worstoff import sets
from worstoff.errors import ModelFileError

_SETS = {
    kind.__name__: kind
    for kind in (
        sets.Empirical,
        sets.Groups,
        sets.Classes,
        sets.CVaR,
        sets.KLBall,
        sets.ChiSquareBall,
    )
}
_FROM_TEXT: dict[str, Any] = {
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "Decimal": decimal.Decimal,
}


def to_json(value: Any, what: str) -> Any:
    """`what` names the value, for an error."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    name = type(value).__name__
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [to_json(item, what) for item in value]
    if isinstance(value, tuple):
        return {"tuple": to_json(list(value), what)}
    if isinstance(value, dict):
        return {"dict": {key: to_json(item, f"{what}: {key}") for key, item in value.items()}}
    if isinstance(value, datetime.date | datetime.time | decimal.Decimal) and name in _FROM_TEXT:
        return {name: str(value)}
    if _SETS.get(name) is type(value):
        return {name: to_json(value.get_params(deep=False), what)}
    raise ModelFileError(
        f"A model file cannot hold a {name} ({what}), because it carries no code. Use numbers, "
        f"text and the built-in sets, or pickle the model."
    )


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [from_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((name, content),) = value.items()
    if name == "tuple":
        return tuple(from_json(content))
    if name == "dict":
        return {key: from_json(item) for key, item in content.items()}
    if name in _FROM_TEXT:
        return _FROM_TEXT[name](content)
    return _SETS[name](**from_json(content))
