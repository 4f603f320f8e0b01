"""Training on groups that are known only as probabilities, judged by the true groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

import worstoff as wo
from benchmarks.accuracy import smooth_losses, worst_part
from benchmarks.figures import Figure, mean
from benchmarks.tables import TEST_SHARE, Table, load

RACES = ["asian", "black", "hispanic", "other", "white"]
LEARNERS = {"Boosting": wo.RobustBoostingClassifier, "Linear": wo.RobustLinearClassifier}
SHARPNESS = 2.0
"""How far a simulated surname points to the true group, in standard deviations of its noise."""


@dataclass(frozen=True)
class Case:
    """A table, and by name each proxy's probabilities for its rows."""

    table: Table
    proxies: dict[str, np.ndarray]


def with_surnames(prior, groups, sharpness, rng):
    """The probabilities after a noisy sign of each row's true group, by Bayes' rule."""
    sign = sharpness * np.eye(prior.shape[1])[groups] + rng.normal(size=prior.shape)
    return softmax(np.log(prior + 1e-3) + sharpness * sign, axis=1)


def mortgages(bench):
    """The applicants whose race is given. It is no feature, and nor is the tract."""
    frame = pd.read_parquet(bench.data / "hmda_maryland.parquet")
    rows = np.flatnonzero(frame["race"].notna())[:: bench.size(1, quick=10)]
    table = load(bench.data, "hmda_maryland", "race").take(rows)
    tracts = frame[[f"p_{race}" for race in RACES]].to_numpy(float)[rows]
    surnames = with_surnames(tracts, table.groups, SHARPNESS, np.random.default_rng(0))
    return Case(table, {"Tract": tracts, "Tract and surname": surnames})


def minority(bench):
    """In a tenth of the rows one feature works the other way, and the label is rarer."""
    rng, shares = np.random.default_rng(0), np.array([0.7, 0.2, 0.1])
    groups = rng.choice(3, bench.size(40_000, quick=4_000), p=shares)
    X, is_minority = rng.normal(size=(len(groups), 5)), groups == 2
    X[:, 2] += groups
    log_odds = np.where(is_minority, -1, 2) * X[:, 0] + X[:, 1] - 0.7 * groups
    y = (log_odds > rng.logistic(size=len(groups))).astype(int)
    prior = np.tile(shares, (len(groups), 1))
    sharpness = {"Weak": SHARPNESS / 2, "Sharp": SHARPNESS}
    proxies = {name: with_surnames(prior, groups, each, rng) for name, each in sharpness.items()}
    return Case(Table(pd.DataFrame(X).add_prefix("x"), y, groups, None), proxies)


def measured(bench, case, learner, by_label, seed):
    """For each proxy and method: the true worst loss on the test rows, and the fit's seconds."""
    order = np.random.default_rng(seed).permutation(len(case.table.y))
    held, rows = np.split(order, [round(TEST_SHARE * len(order))])
    train, test = case.table.take(rows), case.table.take(held)

    def worst(model):
        if by_label:
            return worst_part(model.predict(test.X) != test.y, test.cells)
        return worst_part(smooth_losses(model, test), test.groups)

    def fit(**groups):
        options = {"standardize": True} if learner == "Linear" else {"random_state": seed}
        model = LEARNERS[learner](wo.Groups(by_label=by_label), **options)
        return bench.timed(model.fit, train.X, train.y, **groups)

    known, known_seconds = fit(sensitive_features=train.groups)
    for name, probabilities in case.proxies.items():
        likeliest, _ = fit(sensitive_features=probabilities[rows].argmax(axis=1))
        model, seconds = fit(group_probabilities=probabilities[rows])
        yield {
            "proxy": name,
            "Plain": worst(model.baseline_),
            "Likeliest group": worst(likeliest),
            "Probabilities": worst(model),
            "True groups": worst(known),
            "time": seconds / known_seconds,
        }


def compared(bench, case, splits):
    for by_label in True, False:
        for learner in LEARNERS:
            seeds = range(bench.size(splits, quick=2))
            found = (measured(bench, case, learner, by_label, seed) for seed in seeds)
            runs = pd.DataFrame([run for each in found for run in each])
            for name, own in runs.groupby("proxy", sort=False):
                is_right = case.proxies[name].argmax(axis=1) == case.table.groups
                methods = "Likeliest group", "Probabilities", "True groups"
                yield {
                    "Worst pair's error" if by_label else "Worst group's log loss": learner,
                    "Proxy": f"{name} ({is_right.mean():.0%} right)",
                    "Plain": mean(own["Plain"]),
                    **{each: mean(own[each] - own["Plain"]) for each in methods},
                    "Fit time over true groups'": Figure(own["time"].median()),
                }


def hmda(bench):
    """Mortgage decisions: the true worst loss of plain training, and each method's less that."""
    yield from compared(bench, mortgages(bench), splits=6)


def simulation(bench):
    """A minority with a rule of its own: the same figures."""
    yield from compared(bench, minority(bench), splits=8)


PARTS = [hmda, simulation]
