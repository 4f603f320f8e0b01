"""A measured number, and the target that it meets or misses."""

import operator
import statistics
from dataclasses import dataclass
from functools import partial

_RELATIONS = {"≤": operator.le, "<": operator.lt, "≥": operator.ge, ">": operator.gt}


@dataclass(frozen=True)
class Target:
    relation: str
    bound: float


at_most, below, at_least, above = (partial(Target, each) for each in _RELATIONS)


@dataclass(frozen=True)
class Figure:
    """`form` is as for `format`, and `error` is a standard error."""

    value: float
    form: str = ",.2f"
    target: Target | None = None
    error: float | None = None

    @property
    def is_met(self):
        """None without a target."""
        return self.target and bool(_RELATIONS[self.target.relation](self.value, self.target.bound))

    @property
    def goal(self):
        return self.target and f"{self.target.relation} {self._shown(self.target.bound)}"

    def __str__(self):
        error = "" if self.error is None else f" ± {self.error:{self.form}}"
        return f"{self.value:{self.form}}{error}"

    def _shown(self, bound):
        return f"{100 * bound:.3g}%" if self.form.endswith("%") else f"{bound:.3g}"


def standard_error(values):
    return statistics.stdev(map(float, values)) / len(values) ** 0.5


def mean(values, form=".3f", target=None):
    return Figure(statistics.fmean(values), form, target, standard_error(values))


def code(value):
    return f"`{value!r}`"
