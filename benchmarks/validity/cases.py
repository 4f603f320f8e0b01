"""The kinds of table to simulate, and a choice of them in which any three traits meet."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

import worstoff as wo

SETS = {
    "CVaR": wo.CVaR(0.05),
    "chi-square": wo.ChiSquareBall(1.0),
    "KL": wo.KLBall(0.5),
    "total variation": wo.DivergenceBall("total_variation", 0.1),
    "trimmed": wo.Trimmed(wo.CVaR(0.2), 0.02),
    "whole groups": wo.Groups() & wo.CVaR(0.2),
    "groups in a ball": wo.Groups() & wo.ChiSquareBall(0.5),
    "union": wo.Groups() | wo.CVaR(0.7),
    "blend": wo.Blend(wo.Groups(), 0.5),
    "trimmed groups": wo.Trimmed(wo.Groups() & wo.CVaR(0.5), 0.02),
    "whole cells": wo.Groups(by_label=True) & wo.CVaR(0.1),
    "MMD": wo.MMDBall(0.05),
}


class Case(NamedTuple):
    """One cell of the simulation. The defaults are the kindest.

    `truth` says what there is to find. If "alike", nothing: the groups are alike, and so are the
    model and its baseline. If "apart", the groups differ and the baseline is worse. If "swapped",
    the model serves best the groups that the baseline serves worst.
    """

    rows: int = 1_000
    groups: int = 6
    sizes: str = "equal"
    outcome: str = "even"
    tails: str = "light"
    weights: str = "none"
    clusters: str = "none"
    positive: int = 1
    truth: str = "alike"
    set: str = "CVaR"

    @property
    def uncertainty(self) -> Any:
        return SETS[self.set]

    @property
    def is_possible(self):
        is_quantity = self.outcome == "quantity"
        return (
            self.rows >= (1_000 if self.groups == 200 else self.groups)
            and not (is_quantity and (self.uncertainty.depends_on_label or not self.positive))
            and not (self.set == "MMD" and (self.rows > 100 or self.truth != "alike"))
        )

    def __str__(self):
        unusual = (
            f"{name} {value}"
            for name, value in self._asdict().items()
            if value != self._field_defaults[name] and name not in ("rows", "groups")
        )
        return ", ".join([f"{self.rows:,} rows in {self.groups} groups", *unusual])


TRAITS = {
    "rows": [10, 100, 1_000, 10_000, 100_000],
    "groups": [2, 6, 200],
    "sizes": ["equal", "unequal"],
    "outcome": ["even", "rare", "quantity"],
    "tails": ["light", "heavy"],
    "weights": ["none", "survey", "by outcome", "a few heavy", "Pareto"],
    "clusters": ["none", "within groups", "across groups"],
    "positive": [1, 0],
    "truth": ["alike", "apart", "swapped"],
    "set": list(SETS),
}


def ordinary():
    """Tables as users mostly have them, with something to find. They show width and power."""
    shapes = [
        Case(1_000, 2),
        Case(10_000, 6, "unequal"),
        Case(10_000, 200),
        Case(1_000, 6, outcome="quantity"),
        Case(10_000, 6, outcome="quantity", tails="heavy"),
        Case(10_000, 6, weights="survey", clusters="across groups"),
    ]
    cases = (each._replace(truth="apart", set=name) for name in SETS for each in shapes)
    return [each for each in cases if each.is_possible]


def covering(strength):
    """Few cases, in which every possible choice of so many traits' values occurs.

    All of them would be over 100,000.
    """
    rng = np.random.default_rng(0)
    shape = [len(values) for values in TRAITS.values()]
    codes = rng.permutation(np.indices(shape).reshape(len(shape), -1).T)
    cases = [Case(*map(list.__getitem__, TRAITS.values(), each)) for each in codes.tolist()]
    possible = np.flatnonzero([each.is_possible for each in cases])
    size = max(shape) ** strength
    meetings = np.column_stack(
        [
            at * size + codes[possible][:, traits] @ max(shape) ** np.arange(strength)
            for at, traits in enumerate(map(list, combinations(range(len(shape)), strength)))
        ]
    )
    unmet, chosen = np.bincount(meetings.ravel()) > 0, []
    while (gains := unmet[meetings].sum(axis=1)).any():
        unmet[meetings[gains.argmax()]] = False
        chosen.append(cases[possible[gains.argmax()]])
    return chosen
