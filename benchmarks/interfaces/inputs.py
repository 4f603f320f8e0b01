"""Simulated tables of every shape, as each library holds them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy.special import expit

LEVELS = [3, 8, 20, 50, 200]


class Case(NamedTuple):
    """With `has_text`, half of the columns, the labels and the groups are strings."""

    library: str
    n_rows: int
    n_columns: int = 20
    n_groups: int = 2
    has_text: bool = False

    @property
    def labels(self):
        return {
            "From": self.library,
            "Table": f"{self.n_rows:,} x {self.n_columns}{', text' * self.has_text}",
            "Groups": self.n_groups,
        }


class Rows(NamedTuple):
    """`scores` are a model's that misses the groups' own shifts."""

    X: object
    y: object
    groups: object
    scores: object

    def head(self, n_rows):
        return Rows(*(each[:n_rows] for each in self))


def draw(case, seed=0):
    """It makes no copy of the table, so that it leaves no peak of memory above a fit's."""
    rng, n, library = np.random.default_rng([seed, *case[1:]]), case.n_rows, case.library
    n_texts = case.n_columns // 2 * case.has_text
    shape = n, case.n_columns - n_texts
    numbers = rng.normal(size=shape) if library == "NumPy" else rng.normal(size=shape[::-1]).T
    groups = rng.choice(case.n_groups, n, p=_shares(case.n_groups))
    odds = numbers[:, 0] - np.abs(numbers[:, 1]) + numbers[:, 2] * (numbers[:, 3] > 0) / 2
    texts = {}
    for index in range(n_texts):
        levels = LEVELS[index % len(LEVELS)]
        codes = rng.choice(levels, n, p=_shares(levels))
        odds += 0.4 * np.sin(codes) * (index < 3)
        texts[f"kind{index}"] = _column(library, codes, "level")
    y = (rng.logistic(size=n) * (1 + groups % 2 / 2) < odds + 0.4 * np.cos(groups)).astype(int)
    return Rows(
        _table(library, numbers, texts),
        _column(library, y, "outcome" * case.has_text),
        _column(library, groups, "group" * case.has_text),
        _column(library, expit(odds)),
    )


def has_text(X):
    """At no cost, as a user knows it of their own table."""
    return X.dtype == object if isinstance(X, np.ndarray) else "kind0" in X


def _shares(n):
    shares = 1 / np.sqrt(np.arange(1, n + 1))
    return shares / shares.sum()


def _column(library, values, word=""):
    kind = {"NumPy": lambda each: np.array(each, object if word else None), "pandas": pd.Series}
    make = kind.get(library, pl.Series)
    if not word:
        return make(values)
    names = make([f"{word} {each}" for each in range(values.max() + 1)])
    return names.take(values).reset_index(drop=True) if library == "pandas" else names[values]


def _table(library, numbers, texts):
    if library == "NumPy":
        return np.column_stack([numbers, *texts.values()]) if texts else numbers
    names = [f"x{index}" for index in range(numbers.shape[1])]
    if library == "pandas":
        return pd.DataFrame(numbers, columns=names, copy=False).assign(**texts)
    return pl.DataFrame(dict(zip(names, numbers.T, strict=True)) | texts)
