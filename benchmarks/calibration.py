"""The calibrator on real tables, beside MCGrad and LightGBM given the group."""

import logging
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict

import worstoff as wo
from benchmarks.figures import Figure, at_least, at_most, below, mean
from benchmarks.tables import RESOLUTION, TEST_SHARE, Table, load, stored_vectors

TASKS = [
    ("insteval", "lecturer"),
    ("acs_income", "industry"),
    ("acs_income", "puma"),
    ("diabetes_readmission", "diag_1"),
    ("politeness_raters", "rater"),
    ("flights", "aircraft"),
]
PLAIN = wo.RobustBoostingClassifier(wo.Empirical(), n_jobs=1)


class Split(NamedTuple):
    """With the plain model's scores: out of fold on the training rows, and on the test rows."""

    train: Table
    test: Table
    unseen: np.ndarray
    plain: np.ndarray

    def calibrator(self):
        rows = {"sensitive_features": self.train.groups, "clusters": self.train.clusters}
        return wo.GroupCalibrator().fit(self.unseen, self.train.y, **rows)

    def calibrated(self):
        return self.calibrator().transform(self.plain, sensitive_features=self.test.groups)

    def change(self, scores):
        """In log loss from the plain model's, in percent."""
        return 100 * (log_loss(self.test.y, scores) / log_loss(self.test.y, self.plain) - 1)

    def gap(self, scores):
        rows = {"sensitive_features": self.test.groups, "clusters": self.test.clusters}
        return wo.sufficiency_gap(self.test.y, scores, **rows).estimate


def scores_of(train, X, test_X):
    return clone(PLAIN).fit(X, train.y, clusters=train.clusters).predict_proba(test_X)[:, 1]


def one_split(table, seed):
    train, test = table.split(TEST_SHARE, seed)
    splitter = (KFold if train.clusters is None else GroupKFold)(5, shuffle=True, random_state=seed)
    folds = list(splitter.split(train.X, groups=train.clusters))
    params = {} if train.clusters is None else {"clusters": train.clusters}
    unseen = cross_val_predict(
        PLAIN, train.X, train.y, cv=folds, method="predict_proba", params=params
    )
    return Split(train, test, unseen[:, 1], scores_of(train, train.X, test.X))


@cache
def splits_of(folder, name, group, n_rows, n_splits):
    """A text becomes the first 32 principal components of its embedding, found without labels."""
    table = load(folder, name, group)
    if stored := stored_vectors(folder, name):
        vectors, rows = stored
        components = PCA(32, random_state=0).fit_transform(vectors)
        table = replace(table, X=pd.DataFrame(components[rows]).add_prefix("x"))
    return [one_split(table.sample(n_rows), seed) for seed in range(n_splits)]


def tasks(bench):
    sizes = bench.size((120_000, 5), quick=(15_000, 2))
    for name, group in bench.size(TASKS, quick=TASKS[:2]):
        yield f"{name} by {group}", splits_of(bench.data, name, group, *sizes)


def real_tables(bench):
    """On a test quarter. Changes in log loss are from the plain model's, in percent."""

    def measure(split):
        ours = split.calibrated()
        told, asked = (each.X.assign(own_group=each.groups.astype(str)) for each in split[:2])
        rival = scores_of(split.train, told, asked)
        return split.gap(split.plain), split.gap(ours), split.change(ours), split.change(rival)

    ratios = []
    for name, splits in tasks(bench):
        before, after, ours, rival = np.transpose([measure(each) for each in splits])
        if not name.startswith("flights"):
            ratios.append(max(after.mean(), RESOLUTION) / before.mean())
        yield {
            "Table": name,
            "Gap": f"{before.mean():.4f} to {after.mean():.4f}",
            "Ours": mean(ours, ".2f", below(rival.mean())),
            "LightGBM with the group": mean(rival, ".2f"),
            "Our worst split": Figure(ours.max(), "+.2f", at_most(0.1)),
        }
    yield {"The gap's ratio, without flights": Figure(gmean(ratios), target=at_most(0.5))}


def against_mcgrad(bench):
    """The same changes and the calibration step's time, beside MCGrad on the same scores."""
    methods = bench.peer("mcgrad.methods")
    logging.getLogger("mcgrad").setLevel(logging.ERROR)
    columns = {"prediction_column_name": "score", "categorical_feature_column_names": ["group"]}

    def measure(split):
        train, test, unseen, plain = split
        frame = pd.DataFrame({"score": unseen, "y": train.y, "group": train.groups.astype(str)})
        peer = methods.MCGrad(lightgbm_params={"n_jobs": 1})
        seconds = bench.seconds(
            split.calibrator, lambda: peer.fit(frame, label_column_name="y", **columns)
        )
        asked = pd.DataFrame({"score": plain, "group": test.groups.astype(str)})
        theirs = peer.predict(asked, **columns)
        return split.change(split.calibrated()), split.change(theirs), *seconds

    for name, splits in tasks(bench):
        ours, theirs, our_seconds, their_seconds = np.transpose([measure(each) for each in splits])
        yield {
            "Table": name,
            "Ours": mean(ours, ".2f", below(theirs.mean())),
            "MCGrad": mean(theirs, ".2f"),
            "Times faster": Figure(their_seconds.sum() / our_seconds.sum(), ".0f", at_least(5)),
        }


PARTS = [real_tables, against_mcgrad]
