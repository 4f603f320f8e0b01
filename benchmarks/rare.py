"""The default booster with few positives, beside logistic regression and regularised LightGBM."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline

import worstoff as wo
from benchmarks.baselines import lightgbm_model
from benchmarks.figures import Figure, at_least, at_most, mean
from benchmarks.tables import FEW_GROUPS, Table, load, one_hot

NEGATIVES, POSITIVES = 20_000, (20, 200)
TRENDS = {
    "one of 4 features": (4, lambda X: 1.5 * X[:, 0]),
    "all of 20": (20, lambda X: 0.35 * X.sum(axis=1)),
    "three of 30": (30, lambda X: X[:, :3] @ [1, -0.8, 0.6]),
    "a product": (6, lambda X: 1.2 * np.clip(X[:, 0] * X[:, 1], -3, 3) + 0.5 * X[:, 2]),
    "both ends": (6, lambda X: 1.5 * np.abs(X[:, 0]) + 0.5 * X[:, 1]),
}


def compared(bench, name, table):
    """Thin the table's rarer label, and test on the other rows, weighted to the same rarity."""
    y = (table.y == np.bincount(table.y).argmin()).astype(int)

    def measure(n_positives, seed):
        rng = np.random.default_rng(seed)
        units = np.arange(len(y)) if table.clusters is None else table.clusters
        is_held = (rng.random(units.max() + 1) < 1 / 3)[units]
        some = (rng.permutation(np.flatnonzero(~is_held & (y == each))) for each in (1, 0))
        rows = np.sort(np.append(next(some)[:n_positives], next(some)[:NEGATIVES]))
        rate, truth = y[rows].mean(), y[is_held]
        weights = np.array([1 - rate, rate])[truth] / np.bincount(truth)[truth]
        models = {
            "worstoff": wo.RobustBoostingClassifier(random_state=seed, n_jobs=1),
            "logistic": make_pipeline(one_hot(table.X), LogisticRegression(max_iter=500)),
            "ridge": make_pipeline(one_hot(table.X), LogisticRegression(C=0.05, max_iter=500)),
            "L2": lightgbm_model(y, reg_lambda=10),
            "small trees": lightgbm_model(y, reg_lambda=10, num_leaves=4, learning_rate=0.05),
        }
        odds = {
            key: model.fit(table.X.iloc[rows], y[rows]).predict_proba(table.X[is_held])[:, 1]
            for key, model in models.items()
        }
        ours, constant = (
            log_loss(truth, each, sample_weight=weights)
            for each in (odds["worstoff"], np.full(len(truth), rate))
        )
        return {key: roc_auc_score(truth, odds[key]) for key in odds} | {"loss": ours / constant}

    for n_positives in POSITIVES:
        runs = pd.DataFrame([measure(n_positives, seed) for seed in range(bench.size(8, quick=2))])
        best = runs.drop(columns=["worstoff", "loss"]).mean().idxmax()
        yield {
            "Table": name,
            "Positives": n_positives,
            "Best rival": best,
            "Its AUC": Figure(runs[best].mean(), ".3f"),
            "Ours less that": mean(runs["worstoff"] - runs[best], target=at_least(-0.03)),
            "Log loss over a constant's": Figure(runs["loss"].mean(), ".3f"),
            "In the worst run": Figure(runs["loss"].max(), ".4f", at_most(1)),
        }


def simulations(bench):
    """Normal features, and log odds that follow them in several ways."""
    rng = np.random.default_rng(0)
    for name in bench.size(list(TRENDS), quick=list(TRENDS)[:1]):
        width, trend = TRENDS[name]
        X = rng.normal(size=(600_000, width))
        odds = np.exp(trend(X))
        y = (rng.random(len(X)) < expit(np.log(odds / odds.mean() / 200))).astype(int)
        rows = (y == 1) | (np.arange(len(y)) < 2 * NEGATIVES)
        table = Table(pd.DataFrame(X).add_prefix("x"), y, y, None).take(rows)
        yield from compared(bench, name, table)


def thinned_tables(bench):
    """Real tables, with most of the rarer label's training rows dropped."""
    for name, group in bench.size(FEW_GROUPS, quick=FEW_GROUPS[1:2]):
        yield from compared(bench, name, load(bench.data, name, group))


PARTS = [simulations, thinned_tables]
