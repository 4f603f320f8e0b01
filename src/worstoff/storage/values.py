"""Options and labels as JSON. What JSON lacks is an object with one key, which names the type."""

import datetime
import decimal
import math
from typing import Any

import numpy as np

from worstoff import sets
from worstoff.errors import ModelFileError
from worstoff.game.corrective import FullyCorrective
from worstoff.game.stepwise import FrankWolfe, GamePlay, GenAdaBoost
from worstoff.sets.perturbations import Adversarial, Wasserstein

_DESCRIPTIONS = {
    kind.__name__: kind
    for kind in (
        *(sets.Empirical, sets.Simplex, sets.CVaR, sets.Groups, sets.Classes),
        *(sets.KLBall, sets.ChiSquareBall, sets.DivergenceBall, sets.MMDBall),
        *(sets.Intersection, sets.Union, sets.Blend, sets.Trimmed),
        *(Adversarial, Wasserstein),
        *(FullyCorrective, GamePlay, FrankWolfe, GenAdaBoost),
    )
}
_FROM_TEXT: dict[str, Any] = {
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "Decimal": decimal.Decimal,
    "float": float,
}


def to_json(value: Any, what: str) -> Any:
    """`what` names the value, for an error."""
    if isinstance(value, np.generic | np.ndarray) or type(value).__name__ == "Tensor":
        value = value.tolist()
    name = type(value).__name__
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [to_json(item, what) for item in value]
    if isinstance(value, tuple):
        return {"tuple": to_json(list(value), what)}
    if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
        return {"pairs": to_json([list(pair) for pair in value.items()], what)}
    if isinstance(value, dict):
        return {"dict": {key: to_json(item, f"{what}: {key}") for key, item in value.items()}}
    if isinstance(value, datetime.date | datetime.time | decimal.Decimal) and name in _FROM_TEXT:
        return {name: str(value)}
    if _DESCRIPTIONS.get(name) is type(value):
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
    if name == "pairs":
        return dict(from_json(content))
    if name == "dict":
        return {key: from_json(item) for key, item in content.items()}
    if name in _FROM_TEXT:
        return _FROM_TEXT[name](content)
    return _DESCRIPTIONS[name](**from_json(content))
