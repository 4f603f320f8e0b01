"""The types of label and group that JSON lacks, taken apart for a model file and built again."""

import datetime
import decimal
import fractions
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

from worstoff.data.containers import is_instance
from worstoff.errors import MissingExtraError


class Scalar(NamedTuple):
    library: str
    build: Callable[[Any], Any]
    take_apart: Callable[[Any], Any] = str


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise MissingExtraError("The model holds intervals or periods. Install pandas.") from None
    return pandas


SCALARS = {
    "tuple": Scalar("builtins", tuple, list),
    "bytes": Scalar("builtins", bytes.fromhex, bytes.hex),
    "complex": Scalar("builtins", complex),
    # It comes before date, of which it is a subclass.
    "datetime": Scalar("datetime", datetime.datetime.fromisoformat),
    "date": Scalar("datetime", datetime.date.fromisoformat),
    "time": Scalar("datetime", datetime.time.fromisoformat),
    "timedelta": Scalar(
        "datetime",
        lambda parts: datetime.timedelta(*parts),
        lambda value: [value.days, value.seconds, value.microseconds],
    ),
    "Decimal": Scalar("decimal", decimal.Decimal),
    "Fraction": Scalar(
        "fractions",
        lambda parts: fractions.Fraction(*map(int, parts)),
        lambda value: [value.numerator, value.denominator],
    ),
    "UUID": Scalar("uuid", uuid.UUID),
    "Interval": Scalar(
        "pandas",
        lambda parts: _pandas().Interval(*_pandas().Series(parts[:2]).tolist(), parts[2]),
        lambda value: [value.left, value.right, value.closed],
    ),
    "Period": Scalar(
        "pandas",
        lambda parts: _pandas().Period(ordinal=parts[0], freq=parts[1]),
        lambda value: [value.ordinal, value.freqstr],
    ),
}
"""By the name that each type has in its library."""


def scalar_name(value: Any) -> str | None:
    names = (name for name, each in SCALARS.items() if is_instance(value, each.library, name))
    return next(names, None)


def can_be_saved(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(can_be_saved, value))
    return value is None or isinstance(value, str | int | float) or bool(scalar_name(value))
