"""The calibrator on real tables, beside MCGrad and LightGBM given the group."""

import logging
import time

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from tables import TEST_SHARE, Table, load, mean_and_error, print_table, run

import worstoff as wo

TASKS = [
    ("insteval", "lecturer"),
    ("acs_income", "industry"),
    ("acs_income", "puma"),
    ("diabetes_readmission", "diag_1"),
    ("politeness_raters", "rater"),
    ("flights", "aircraft"),
]
PLAIN = wo.RobustBoostingClassifier(wo.Empirical(), n_jobs=1)
MOST_ROWS = 120_000
RESOLUTION = 0.005
"""A smaller gap cannot be told from none, and counts as this much."""


def table_of(folder, name, group):
    """A text becomes the first 32 principal components of its embedding, found without labels."""
    table = load(folder, name, group)
    if (folder / "embeddings" / f"{name}.npz").exists():
        stored = np.load(folder / "embeddings" / f"{name}.npz")
        vectors = PCA(32, random_state=0).fit_transform(stored["vectors"].astype(np.float32))
        table = Table(
            pd.DataFrame(vectors[stored["row_to_vector"]]).add_prefix("x"),
            table.y,
            table.groups,
            table.clusters,
        )
    return table.take(np.random.default_rng(0).permutation(len(table.y))[:MOST_ROWS])


def one_split(table, seed):
    """Each method's test probabilities, and the seconds of each calibration step."""
    from mcgrad.methods import MCGrad

    train, test = table.split(TEST_SHARE, seed)
    splitter = (KFold if train.clusters is None else GroupKFold)(5, shuffle=True, random_state=seed)
    folds = list(splitter.split(train.X, groups=train.clusters))
    params = {} if train.clusters is None else {"clusters": train.clusters}
    unseen = cross_val_predict(
        PLAIN, train.X, train.y, cv=folds, method="predict_proba", params=params
    )[:, 1]
    scores = {"plain": clone(PLAIN).fit(train.X, train.y, **params).predict_proba(test.X)[:, 1]}

    start = time.perf_counter()
    calibrator = wo.GroupCalibrator().fit(
        unseen, train.y, sensitive_features=train.groups, **params
    )
    ours = time.perf_counter() - start
    scores["ours"] = calibrator.transform(scores["plain"], sensitive_features=test.groups)

    columns = {"prediction_column_name": "score", "categorical_feature_column_names": ["group"]}
    frame = pd.DataFrame({"score": unseen, "y": train.y, "group": train.groups.astype(str)})
    start = time.perf_counter()
    peer = MCGrad(lightgbm_params={"n_jobs": 1}).fit(frame, label_column_name="y", **columns)
    theirs = time.perf_counter() - start
    scores["MCGrad"] = peer.predict(
        pd.DataFrame({"score": scores["plain"], "group": test.groups.astype(str)}), **columns
    )

    told, asked = (each.X.assign(own_group=each.groups.astype(str)) for each in (train, test))
    scores["told"] = clone(PLAIN).fit(told, train.y, **params).predict_proba(asked)[:, 1]
    losses = [log_loss(test.y, each) for each in scores.values()]
    context = {"sensitive_features": test.groups, "clusters": test.clusters}
    gaps = [
        wo.sufficiency_gap(test.y, scores[name], **context).estimate for name in ("plain", "ours")
    ]
    return *losses, *gaps, ours, theirs


def real_tables(options):
    """On a test quarter. Changes in log loss are from the plain model's, in percent."""
    logging.disable(logging.WARNING)
    ratios = []

    def row(name, group):
        table = table_of(options.data, name, group)
        plain, *losses, before, after, ours, theirs = np.array(
            [one_split(table, options.first_seed + seed) for seed in range(options.splits)]
        ).T
        changes = [100 * (each / plain - 1) for each in losses]
        ratios.append(max(after.mean(), RESOLUTION) / before.mean())
        gaps = f"{before.mean():.4f} to {after.mean():.4f}"
        errors = (mean_and_error(each, 2) for each in changes)
        return (
            f"{name} by {group}",
            gaps,
            f"{plain.mean():.4f}",
            *errors,
            f"{changes[0].max():+.2f}",
            f"{theirs.sum() / ours.sum():.0f}",
        )

    header = [
        "Table",
        "Gap",
        "Plain log loss",
        "Ours",
        "MCGrad",
        "LightGBM with the group",
        "Our worst split",
        "Times faster than MCGrad",
    ]
    print_table(header, (row(*task) for task in TASKS))
    mean = np.exp(np.mean(np.log(ratios[:5])))
    print(f"\nThe gap's ratio, as a geometric mean without flights: {mean:.2f}")


if __name__ == "__main__":
    run(
        __doc__,
        [real_tables],
        splits={"type": int, "default": 5},
        first_seed={"type": int, "default": 0},
    )
