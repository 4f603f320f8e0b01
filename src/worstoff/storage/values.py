"""Options and labels as JSON. What JSON lacks is an object with one key, which names the type."""

import math
from typing import Any

import numpy as np

from worstoff import sets
from worstoff.data.columns import plain_value
from worstoff.data.containers import on_host
from worstoff.data.scalars import SCALARS, scalar_name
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


def to_json(value: Any, what: str) -> Any:
    """`what` names the value, for an error."""
    value = on_host(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = plain_value(value)
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    name = type(value).__name__
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [to_json(item, what) for item in value]
    if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
        return {"pairs": to_json([list(pair) for pair in value.items()], what)}
    if isinstance(value, dict):
        return {"dict": {key: to_json(item, f"{what}: {key}") for key, item in value.items()}}
    if scalar := scalar_name(value):
        return {scalar: to_json(SCALARS[scalar].take_apart(value), what)}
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
    if name == "float":
        return float(content)
    if name == "pairs":
        return dict(from_json(content))
    if name == "dict":
        return {key: from_json(item) for key, item in content.items()}
    if name in SCALARS:
        return SCALARS[name].build(from_json(content))
    return _DESCRIPTIONS[name](**from_json(content))
