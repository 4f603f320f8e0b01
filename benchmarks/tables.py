"""The public tables, and their random splits."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

TEST_SHARE = 0.25
RESOLUTION = 0.005
"""A smaller sufficiency gap cannot be told from none, and counts as this much."""

FEW_GROUPS = [
    ("adult", "sex"),
    ("compas", "sex"),
    ("law_school", "race"),
    ("taiwan_credit", "sex"),
    ("acs_income", "sex"),
    ("bank_marketing", "year"),
    ("diabetes_readmission", "gender"),
]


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

    def sample(self, n_rows):
        return self.take(np.random.default_rng(0).permutation(len(self.y))[:n_rows])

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


def stored_vectors(folder, name):
    """Each distinct text's embedding and each row's text, or None if the folder has none."""
    path = folder / "embeddings" / f"{name}.npz"
    if not path.exists():
        return None
    stored = np.load(path)
    return stored["vectors"].astype(np.float32), stored["row_to_vector"]


def one_hot(X):
    """What scikit-learn's linear models need: standard numbers, and a column for each category."""
    categories = list(X.select_dtypes("category"))
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), categories), remainder=numbers
    )
