"""Boosting's time on real tables beside plain LightGBM's, on one thread and on two."""

from functools import partial

import numpy as np
import pandas as pd

import worstoff as wo
from benchmarks.baselines import early_stopped, lightgbm_model
from benchmarks.figures import Figure, at_most, below
from benchmarks.tables import FEW_GROUPS, Table, load

SETS = {
    "Groups, by label": wo.Groups(by_label=True),
    "Groups": wo.Groups(),
    "CVaR": wo.CVaR(0.5),
    "KLBall": wo.KLBall(0.1),
    "ChiSquareBall": wo.ChiSquareBall(0.1),
}
TABLES = [*FEW_GROUPS, ("crash_injury", "sex"), ("flights", "route")]
TREES = 100


def synthetic(n_rows, n_features=20, n_groups=10):
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(n_rows, n_features)), rng.integers(n_groups, size=n_rows)
    log_odds = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] * groups / n_groups - 1
    y = (rng.logistic(size=n_rows) < log_odds).astype(int)
    return Table(pd.DataFrame(X).add_prefix("x"), y, groups, None)


def tables(bench):
    yield "synthetic", synthetic(bench.size(1_000_000, quick=10_000))
    for name, group in bench.size(TABLES, quick=TABLES[:2]):
        yield name, load(bench.data, name, group)


def thread_counts(bench):
    """CPU time says nothing of two threads, which spin while they wait."""
    return [1] if bench.counts_cpu else [1, 2]


def fit(table, uncertainty, **options):
    model = wo.RobustBoostingClassifier(uncertainty, **options)
    return model.fit(table.X, table.y, sensitive_features=table.groups, clusters=table.clusters)


def fit_ratios(bench, plain, target, **settings):
    for name, table in tables(bench):
        repeats = bench.size(3, quick=1) if len(table.y) < 200_000 else 1
        for threads in thread_counts(bench):
            jobs = [partial(fit, table, each, n_jobs=threads, **settings) for each in SETS.values()]
            theirs, *ours = bench.seconds(partial(plain, table, threads), *jobs, repeats=repeats)
            ratios = (Figure(each / theirs, target=target) for each in ours)
            yield {
                "Table": name,
                "Rows": len(table.y),
                "Threads": threads,
                "LightGBM, s": Figure(theirs, ".3f"),
            } | dict(zip(SETS, ratios, strict=True))


def same_trees(bench):
    """One booster of 100 trees, over plain LightGBM's time."""

    def plain(table, threads):
        lightgbm_model(table.y, threads, n_estimators=TREES).fit(table.X, table.y)

    return fit_ratios(bench, plain, at_most(1.3), early_stopping=False, n_estimators=TREES)


def default_fit(bench):
    """The default fit, over the time of early-stopped LightGBM."""
    return fit_ratios(bench, lambda table, n: early_stopped(table, 0, n_jobs=n), at_most(4))


def prediction(bench):
    """predict_proba with 100 trees, over LightGBM's time."""

    def ratio(models, X, repeats, target):
        jobs = [partial(model.predict_proba, X) for model in models]
        theirs, ours = bench.seconds(*jobs, repeats=repeats)
        return Figure(ours / theirs, target=target)

    for name, table in tables(bench):
        row = {"Table": name}
        for threads in thread_counts(bench):
            models = (
                lightgbm_model(table.y, threads).fit(table.X, table.y),
                fit(table, wo.Groups(), early_stopping=False, n_estimators=TREES, n_jobs=threads),
            )
            on = f"{threads} thread{'s' * (threads > 1)}"
            row[f"All rows, {on}"] = ratio(models, table.X, bench.size(3, quick=1), at_most(1.2))
            row[f"One row, {on}"] = ratio(models, table.X[:1], 100, below(2))
        yield row


PARTS = [same_trees, default_fit, prediction]
