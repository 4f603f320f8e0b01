"""Worst-case test loss of robust boosting at its defaults, beside plain and balanced LightGBM."""

import numpy as np
import pandas as pd
from baselines import early_stopped
from scipy.stats import gmean
from tables import TEST_SHARE, load, mean_and_error, print_table, run

import worstoff as wo

FEW_GROUPS = [
    ("adult", "sex"),
    ("compas", "sex"),
    ("law_school", "race"),
    ("taiwan_credit", "sex"),
    ("acs_income", "sex"),
    ("bank_marketing", "year"),
    ("diabetes_readmission", "gender"),
]
MANY_GROUPS = [("acs_income", "industry"), ("flights", "route")]
REGRESSION = [("chem97", "gender"), ("communities_crime", "black_share_band")]
FEWEST_TEST_ROWS = 30
"""Smaller parts are too noisy to rank. This drops only diabetes's three rows of unknown gender."""


def part_means(losses, parts):
    summary = pd.Series(losses).groupby(parts).agg(["mean", "size"])
    return summary["mean"][summary["size"] >= FEWEST_TEST_ROWS]


def worst_part(losses, parts):
    return part_means(losses, parts).max()


def worst_tenth(losses, parts):
    """The mean loss of the worst tenth of the rows, in whole groups."""
    means = pd.Series(losses).groupby(parts).transform("mean")
    return means[means >= means.quantile(0.9, interpolation="lower")].mean()


def errors(model, test):
    return model.predict(test.X) != test.y


def smooth_losses(model, test):
    if test.y.dtype.kind == "f":
        return (model.predict(test.X) - test.y) ** 2
    return -np.log(model.predict_proba(test.X)[np.arange(len(test.y)), test.y])


def robust(uncertainty, train, seed):
    kind = wo.RobustBoostingRegressor if train.y.dtype.kind == "f" else wo.RobustBoostingClassifier
    model = kind(uncertainty, random_state=seed, n_jobs=1)
    return model.fit(train.X, train.y, sensitive_features=train.groups, clusters=train.clusters)


def over_splits(options, name, group, measure):
    table = load(options.data, name, group)
    seeds = range(options.first_seed, options.first_seed + options.splits)
    return pd.DataFrame([measure(*table.split(TEST_SHARE, seed), seed) for seed in seeds])


def error_rates(options, tables, uncertainty, parts):
    """`parts` is "cells" or "y": what the set protects, and what the baseline balances."""

    def measure(train, test, seed):
        models = {
            "plain": early_stopped(train, seed),
            "balanced": early_stopped(train, seed, parts),
            "curbed": early_stopped(train, seed, parts, reg_lambda=50, colsample_bytree=0.6),
            "worstoff": robust(uncertainty, train, seed),
        }
        wrong = {name: errors(model, test) for name, model in models.items()}
        by_part = {name: part_means(wrong[name], getattr(test, parts)) for name in models}
        return {name: by_part[name].max() for name in models} | {
            "limit": by_part["balanced"].mean(),
            "plain average": wrong["plain"].mean(),
            "worstoff average": wrong["worstoff"].mean(),
            "parts": pd.DataFrame(by_part),
        }

    results = {
        f"{name} ({group})": over_splits(options, name, group, measure) for name, group in tables
    }
    steady = [
        pd.concat(runs.pop("parts").tolist()).groupby(level=0).mean().max()
        for runs in results.values()
    ]
    print_table(
        ["Table", *next(iter(results.values()))],
        (
            [name, *(mean_and_error(runs[column]) for column in runs)]
            for name, runs in results.items()
        ),
    )
    print()
    for ours in "worstoff", "limit":
        for other in "plain", "balanced", "curbed":
            ratio = gmean([runs[ours].mean() / runs[other].mean() for runs in results.values()])
            by_split = gmean([runs[ours] / runs[other] for runs in results.values()])
            error = by_split.std(ddof=1) / np.sqrt(len(by_split))
            print(f"{ours} / {other}: {ratio:.3f} ± {error:.3f}")
    # The maximum within one split adds test noise, most of all where the parts are equal.
    plain, balanced, *_ = gmean([worst["worstoff"] / worst for worst in steady])
    print(f"Averaging over the splits first: {plain:.3f} of plain, {balanced:.3f} of balanced")


def against_plain(options, tables, uncertainty, risk):
    """Rows of a table of smooth losses, with the allowance of 1% or one paired standard error."""

    def measure(train, test, seed):
        model = robust(uncertainty, train, seed)
        return {
            "plain": risk(smooth_losses(early_stopped(train, seed), test), test.groups),
            "worstoff": risk(smooth_losses(model, test), test.groups),
            "robust": model.selection_.kept == "robust",
        }

    for name, group in tables:
        runs = over_splits(options, name, group, measure)
        change = 100 * (runs["worstoff"] - runs["plain"]) / runs["plain"].mean()
        yield [
            f"{name} ({group})",
            f"{runs['plain'].mean():.4f}",
            f"{runs['worstoff'].mean():.4f}",
            mean_and_error(change, 2),
            f"{runs['robust'].sum()} of {len(runs)}",
            "yes" if change.mean() <= max(1, change.sem()) else "NO",
        ]


CHANGE = ["Table", "plain", "worstoff", "change, %", "robust kept", "within allowance"]


def cells(options):
    """Groups(by_label=True): the worst cell's error. Targets: 0.5 of plain, 0.9 of balanced."""
    error_rates(options, FEW_GROUPS, wo.Groups(by_label=True), "cells")


def classes(options):
    """Classes(): the worst class's error. Target: below balanced."""
    error_rates(options, [("crash_injury", "sex")], wo.Classes(), "y")


def groups(options):
    """Groups(): the worst group's log loss (squared error for the last two tables)."""
    print_table(CHANGE, against_plain(options, FEW_GROUPS + REGRESSION, wo.Groups(), worst_part))


def many_groups(options):
    """Groups(), hundreds of them: the log loss of the worst tenth of the rows, in whole groups."""
    print_table(CHANGE, against_plain(options, MANY_GROUPS, wo.Groups(), worst_tenth))


def tails(options):
    """Sets of single rows: each one's own risk."""
    for uncertainty in wo.CVaR(0.5), wo.KLBall(0.1), wo.ChiSquareBall(0.1):

        def risk(losses, _, uncertainty=uncertainty):
            return wo.worst_case(losses, uncertainty).risk

        rows = against_plain(options, FEW_GROUPS[:4] + REGRESSION, uncertainty, risk)
        print_table([repr(uncertainty), *CHANGE[1:]], rows)


if __name__ == "__main__":
    run(
        __doc__,
        [cells, classes, groups, many_groups, tails],
        splits={"type": int, "default": 20},
        first_seed={"type": int, "default": 0},
    )
