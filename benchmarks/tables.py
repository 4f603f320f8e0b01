"""The public tables, their random splits, and the command line that benchmarks share."""

import argparse
import json
import time
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import worstoff as wo

TEST_SHARE = 0.25


@dataclass(frozen=True)
class Table:
    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray
    clusters: np.ndarray | None

    def take(self, rows):
        clusters = None if self.clusters is None else self.clusters[rows]
        X = self.X.iloc[rows]
        return replace(self, X=X, y=self.y[rows], groups=self.groups[rows], clusters=clusters)

    def split(self, share, seed):
        """The rest and a random share of the rows, with each cluster on one side."""
        splitter = ShuffleSplit if self.clusters is None else GroupShuffleSplit
        splits = splitter(1, test_size=share, random_state=seed).split(self.y, groups=self.clusters)
        return tuple(self.take(rows) for rows in next(splits))

    @property
    def cells(self):
        return self.groups * (self.y.max() + 1) + self.y


def load(folder, name, group):
    """The catalog's features without the group column. Text becomes pandas categories."""
    entry = json.loads((folder / "catalog.json").read_text())[name]
    frame = pd.read_parquet(folder / entry["file"])
    X = frame[[column for column in entry["feature_columns"] if column != group]]
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))

    def codes(column):
        return pd.factorize(frame[column], sort=True, use_na_sentinel=False)[0]

    target = entry["target"]
    y = frame[target].to_numpy(float) if entry["task"] == "regression" else codes(target)
    return Table(X, y, codes(group), codes(entry["split_by"]) if "split_by" in entry else None)


def one_hot(X):
    """What scikit-learn's linear models need: standard numbers, and a column for each category."""
    categories = list(X.select_dtypes("category"))
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), categories), remainder=numbers
    )


def run(description, parts, **more_options):
    """Run the chosen parts of a benchmark. Each takes the parsed command line."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of tables, with its catalog.json")
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    for name, settings in more_options.items():
        parser.add_argument(f"--{name.replace('_', '-')}", **settings)
    options = parser.parse_args()
    warnings.simplefilter("ignore", wo.WorstoffWarning)
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    for name in options.only:
        print(f"\n{by_name[name].__doc__}")
        by_name[name](options)


def print_table(header, rows):
    """As Markdown, a row at a time."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def mean_and_error(values, digits=3):
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    return f"{np.mean(values):.{digits}f} ± {error:.{digits}f}"


def best_seconds(jobs, repeats):
    """The jobs take turns, so that a slow spell of the machine falls on them all."""
    seconds = np.empty((repeats, len(jobs)))
    for repeat in range(repeats):
        for index, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            seconds[repeat, index] = time.perf_counter() - start
    return seconds.min(axis=0)
