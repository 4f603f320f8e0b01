"""Worst-case test loss of robust boosting at its defaults, beside plain and balanced LightGBM."""

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.model_selection import GroupKFold

import worstoff as wo
from benchmarks.baselines import early_stopped
from benchmarks.figures import Figure, at_most, below, code, mean, standard_error
from benchmarks.tables import FEW_GROUPS, TEST_SHARE, load

MANY_GROUPS = [("acs_income", "industry"), ("flights", "route")]
OTHER_GROUPS = [
    ("german_credit", "sex"),
    ("compas", "age_cat"),
    ("taiwan_credit", "education"),
    ("bank_marketing", "education"),
    ("diabetes_readmission", "race"),
    ("hmda_maryland", "sex"),
    ("insteval", "department"),
]
REGRESSION = [("chem97", "gender"), ("communities_crime", "black_share_band")]
LARGE_CELL = 200
FEWEST_TEST_ROWS = 30
"""Smaller parts are too noisy to rank. This drops only diabetes's three rows of unknown gender."""


def part_means(losses, parts):
    summary = pd.Series(losses).groupby(parts).agg(["mean", "size"])
    return summary["mean"][summary["size"] >= FEWEST_TEST_ROWS]


def worst_part(losses, parts):
    return part_means(losses, parts).max()


def worst_large(losses, parts):
    """Among parts of `LARGE_CELL` rows, or in a small table those of an even share."""
    is_large = np.bincount(parts)[parts] >= min(LARGE_CELL, len(parts) / len(np.unique(parts)))
    return worst_part(losses[is_large], parts[is_large])


def worst_tenth(losses, parts):
    """The mean loss of the worst tenth of the rows, in whole groups."""
    means = pd.Series(losses).groupby(parts).transform("mean")
    return means[means >= means.quantile(0.9, interpolation="lower")].mean()


def smooth_losses(model, test):
    if test.y.dtype.kind == "f":
        return (model.predict(test.X) - test.y) ** 2
    return -np.log(model.predict_proba(test.X)[np.arange(len(test.y)), test.y])


def robust(uncertainty, train, seed):
    kind = wo.RobustBoostingRegressor if train.y.dtype.kind == "f" else wo.RobustBoostingClassifier
    model = kind(uncertainty, random_state=seed, n_jobs=1)
    return model.fit(train.X, train.y, sensitive_features=train.groups, clusters=train.clusters)


def over_splits(bench, name, group, measure, splits=20):
    table = load(bench.data, name, group)
    seeds = range(bench.size(splits, quick=2))
    return pd.DataFrame([measure(*table.split(TEST_SHARE, seed), seed) for seed in seeds])


def error_rates(bench, name, group, uncertainty, parts):
    """`parts` is "cells" or "y": what the set protects, and what the baseline balances."""

    def measure(train, test, seed):
        models = {
            "plain": early_stopped(train, seed),
            "balanced": early_stopped(train, seed, parts),
            "curbed": early_stopped(train, seed, parts, reg_lambda=50, colsample_bytree=0.6),
            "worstoff": robust(uncertainty, train, seed),
        }
        wrong = {name: model.predict(test.X) != test.y for name, model in models.items()}
        by_part = {name: part_means(wrong[name], getattr(test, parts)) for name in models}
        return {name: by_part[name].max() for name in models} | {
            "limit": by_part["balanced"].mean(),
            "plain average": wrong["plain"].mean(),
            "worstoff average": wrong["worstoff"].mean(),
        }

    return over_splits(bench, name, group, measure)


def cells(bench):
    """Groups(by_label=True): the worst cell's test error."""
    results = []
    for name, group in bench.size(FEW_GROUPS, quick=FEW_GROUPS[:3]):
        results.append(runs := error_rates(bench, name, group, wo.Groups(by_label=True), "cells"))
        yield {"Table": f"{name} ({group})"} | {column: mean(runs[column]) for column in runs}

    def ratio(ours, other, target=None):
        value = gmean([runs[ours].mean() / runs[other].mean() for runs in results])
        by_split = gmean([runs[ours] / runs[other] for runs in results])
        return Figure(value, ".3f", target, standard_error(by_split))

    for other, target in ("plain", at_most(0.5)), ("balanced", at_most(0.9)), ("curbed", None):
        yield {
            "Geometric mean, over": other,
            "worstoff": ratio("worstoff", other, target),
            "limit": ratio("limit", other),
        }


def tuned_threshold(train, seed):
    """Where the worst cell's out-of-fold error is least, for plain LightGBM."""
    scores = np.empty(len(train.y))
    folds = GroupKFold(3, shuffle=True, random_state=seed)
    units = np.arange(len(scores)) if train.clusters is None else train.clusters
    for some, held in folds.split(scores, groups=units):
        model = early_stopped(train.take(some), seed)
        scores[held] = model.predict_proba(train.take(held).X)[:, 1]
    cuts, cells = np.quantile(scores, np.linspace(0.005, 0.995, 199)), train.cells
    sizes = np.bincount(cells)
    ranked = sizes >= FEWEST_TEST_ROWS * (1 - TEST_SHARE) / TEST_SHARE
    return min(
        cuts,
        key=lambda at: max(np.bincount(cells, (scores > at) != train.y)[ranked] / sizes[ranked]),
    )


def threshold(bench):
    """The worst cell's test error, beside plain LightGBM with one threshold tuned for it."""

    def measure(train, test, seed):
        plain, ours = early_stopped(train, seed), robust(wo.Groups(by_label=True), train, seed)
        wrong = {
            "threshold": (plain.predict_proba(test.X)[:, 1] > tuned_threshold(train, seed))
            != test.y,
            "worstoff": ours.predict(test.X) != test.y,
        }
        losses = [smooth_losses(each, test).mean() for each in (plain, ours)]
        return {name: worst_part(each, test.cells) for name, each in wrong.items()} | {
            "large": worst_large(wrong["worstoff"], test.cells)
            - worst_large(wrong["threshold"], test.cells),
            "average": wrong["worstoff"].mean() - wrong["threshold"].mean(),
            "log loss": 100 * (losses[1] / losses[0] - 1),
            "robust": ours.selection_.kept == "robust",
        }

    results = []
    for name, group in bench.size(FEW_GROUPS + OTHER_GROUPS, quick=FEW_GROUPS[1:3]):
        results.append(runs := over_splits(bench, name, group, measure, 10))
        difference = runs["worstoff"] - runs["threshold"]
        yield {
            "Table": f"{name} ({group})",
            "threshold": mean(runs["threshold"]),
            "worstoff": mean(runs["worstoff"]),
            "difference": mean(difference, target=at_most(difference.sem())),
            f"in cells of {LARGE_CELL} rows": mean(runs["large"]),
            "in average error": mean(runs["average"]),
            "in log loss, %": mean(runs["log loss"], ".1f"),
            "robust kept": f"{runs['robust'].sum()} of {len(runs)}",
        }
    ratios = [runs["worstoff"].mean() / runs["threshold"].mean() for runs in results]
    yield {
        "worstoff over threshold: geometric mean": Figure(gmean(ratios), ".3f"),
        "median": Figure(np.median(ratios), ".3f"),
    }


def classes(bench):
    """Classes(): the worst class's test error."""
    runs = error_rates(bench, "crash_injury", "sex", wo.Classes(), "y")
    ours = mean(runs["worstoff"], target=below(runs["balanced"].mean()))
    yield {"Table": "crash_injury"} | {each: mean(runs[each]) for each in runs} | {"worstoff": ours}


def against_plain(bench, name, group, uncertainty, risk):
    """Each split's risks, and the change in percent."""

    def measure(train, test, seed):
        model = robust(uncertainty, train, seed)
        return {
            "plain": risk(smooth_losses(early_stopped(train, seed), test), test.groups),
            "worstoff": risk(smooth_losses(model, test), test.groups),
            "robust": model.selection_.kept == "robust",
        }

    runs = over_splits(bench, name, group, measure)
    return runs, 100 * (runs["worstoff"] - runs["plain"]) / runs["plain"].mean()


def groups(bench):
    """Groups(): the worst group's test loss; among hundreds, the worst tenth's."""
    few = bench.size(FEW_GROUPS + REGRESSION, quick=[FEW_GROUPS[1], REGRESSION[1]])
    many = bench.size(MANY_GROUPS, quick=MANY_GROUPS[:1])
    for name, group in few + many:
        risk = worst_tenth if (name, group) in many else worst_part
        runs, change = against_plain(bench, name, group, wo.Groups(), risk)
        yield {
            "Table": f"{name} ({group})",
            "plain": Figure(runs["plain"].mean(), ".4f"),
            "worstoff": Figure(runs["worstoff"].mean(), ".4f"),
            "change, %": mean(change, ".2f", at_most(max(1, change.sem()))),
            "robust kept": f"{runs['robust'].sum()} of {len(runs)}",
        }


def tails(bench):
    """Sets of single rows: the change in each one's test risk from plain LightGBM's, in percent."""

    def change(name, group, uncertainty):
        def risk(losses, _):
            return wo.worst_case(losses, uncertainty).risk

        return mean(against_plain(bench, name, group, uncertainty, risk)[1], ".2f")

    sets = wo.CVaR(0.5), wo.KLBall(0.1), wo.ChiSquareBall(0.1)
    for name, group in bench.size(FEW_GROUPS[:4] + REGRESSION, quick=FEW_GROUPS[1:3]):
        yield {"Table": name} | {code(each): change(name, group, each) for each in sets}


PARTS = [cells, threshold, classes, groups, tails]
