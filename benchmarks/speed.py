"""Time beside plain LightGBM, as ratios within one run. Run it on an idle machine."""

from functools import partial

import numpy as np
import pandas as pd
from accuracy import FEW_GROUPS, MANY_GROUPS
from baselines import early_stopped, lightgbm_model
from tables import Table, best_seconds, load, print_table, run

import worstoff as wo

SETS = [wo.Groups(by_label=True), wo.Groups(), wo.CVaR(0.5), wo.KLBall(0.1), wo.ChiSquareBall(0.1)]
TREES = 100


def synthetic(n_rows, n_features=20, n_groups=10):
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(n_rows, n_features)), rng.integers(n_groups, size=n_rows)
    log_odds = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] * groups / n_groups - 1
    y = (rng.logistic(size=n_rows) < log_odds).astype(int)
    return Table(pd.DataFrame(X).add_prefix("x"), y, groups, None)


def tables(options):
    for name, group in [*FEW_GROUPS, ("crash_injury", "sex"), MANY_GROUPS[1]]:
        if not options.tables or name in options.tables:
            yield name, load(options.data, name, group)
    if not options.tables or "synthetic" in options.tables:
        yield "synthetic", synthetic(1_000_000)


def fit(table, uncertainty, **options):
    model = wo.RobustBoostingClassifier(uncertainty, **options)
    return model.fit(table.X, table.y, sensitive_features=table.groups, clusters=table.clusters)


def fit_ratios(options, plain, **settings):
    for name, table in tables(options):
        jobs = [partial(fit, table, each, n_jobs=options.threads, **settings) for each in SETS]
        repeats = options.repeats if len(table.y) < 200_000 else 1
        first, *others = best_seconds([partial(plain, table), *jobs], repeats)
        yield [
            name,
            f"{len(table.y):,}",
            f"{first:.3f}",
            *(f"{each / first:.2f}" for each in others),
        ]


HEADER = ["Table", "rows", "LightGBM, s", *(type(each).__name__ for each in SETS)]
HEADER[3] = "Groups, by label"


def same_trees(options):
    """One booster of 100 trees, over plain LightGBM's time. Target: 1.3."""

    def plain(table):
        lightgbm_model(table.y, options.threads, n_estimators=TREES).fit(table.X, table.y)

    print_table(HEADER, fit_ratios(options, plain, early_stopping=False, n_estimators=TREES))


def default_fit(options):
    """The default fit, over the time of early-stopped LightGBM. Target: 4."""
    print_table(HEADER, fit_ratios(options, partial(early_stopped, seed=0, n_jobs=options.threads)))


def prediction(options):
    """predict_proba with 100 trees, over LightGBM's time."""

    def rows():
        for name, table in tables(options):
            plain = lightgbm_model(table.y, options.threads).fit(table.X, table.y)
            ours = fit(table, SETS[1], early_stopping=False, n_jobs=options.threads)
            ratios = []
            for X, repeats in (table.X, options.repeats), (table.X[:1], 200):
                jobs = [partial(model.predict_proba, X) for model in (plain, ours)]
                theirs, mine = best_seconds(jobs, repeats)
                ratios.append(f"{mine / theirs:.2f}")
            yield [name, *ratios]

    print_table(["Table", "all rows", "one row"], rows())


if __name__ == "__main__":
    run(
        __doc__,
        [same_trees, default_fit, prediction],
        tables={"nargs": "+"},
        threads={"type": int, "default": 1},
        repeats={"type": int, "default": 3},
    )
