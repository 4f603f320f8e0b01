"""The games: learner calls, time beside fairlearn, and the RAI paper's two experiments."""

from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from tables import best_seconds, load, mean_and_error, one_hot, print_table, run

import worstoff as wo

MOST_PLAYS = 5_000
TEMPERATURES = [0.03, 0.1, 0.3, 1.0]


def learner_calls(options):
    """Rounds to a gap of 1e-3 with exact stumps. GamePlay gets the best of four temperatures."""

    def row(name, group, uncertainty):
        table = load(options.data, name, group).take(slice(10_000))

        def rounds(solver, most):
            game = wo.GameClassifier(
                wo.DecisionStump(), uncertainty, solver=solver, max_rounds=most
            )
            game.fit(table.X, table.y, sensitive_features=table.groups)
            return game.n_iter_, game.certificate_.gap

        (ours, gap), fewest, least_gap = rounds(wo.FullyCorrective(), 500), MOST_PLAYS, np.inf
        assert gap <= 1e-3
        for temperature in TEMPERATURES:
            fewest, gap = rounds(wo.GamePlay(temperature), fewest)
            least_gap = min(least_gap, gap)
        more = "over " if least_gap > 1e-3 else ""
        return (
            f"{name} by {group}",
            f"`{uncertainty!r}`",
            ours,
            f"{more}{fewest:,}",
            f"{more}{fewest / ours:,.1f}",
        )

    sets = [wo.Groups(), wo.Groups(by_label=True), wo.CVaR(0.7), wo.CVaR(0.3)]
    tasks = [
        ("compas", "race"),
        ("adult", "race"),
        ("bank_marketing", "job"),
        ("acs_income", "sex"),
    ]
    header = ["Table", "Set", "FullyCorrective", "GamePlay", "Times fewer"]
    print_table(header, (row(*task, each) for task in tasks for each in sets))


def against_fairlearn(options):
    """The randomised ensemble's worst error on the training rows, which is what both minimise.

    fairlearn must be told a bound, and gets the value that our game finds. We are then timed to
    the first round that is within 0.001 of what fairlearn reached.
    """
    from fairlearn.reductions import BoundedGroupLoss, ExponentiatedGradient, ZeroOneLoss

    def row(name, group, by_label, learner):
        table = load(options.data, name, group)
        X, y = one_hot(table.X).set_params(sparse_threshold=0).fit_transform(table.X), table.y
        parts = table.cells if by_label else table.groups
        game = wo.GameClassifier(learner, wo.Groups(), loss="error")
        ours = partial(game.fit, X, y, sensitive_features=parts)
        (whole,) = best_seconds([ours], 1)
        history, value = game.history_, game.risks_.randomized

        peer = ExponentiatedGradient(learner, BoundedGroupLoss(ZeroOneLoss(), upper_bound=value))
        (theirs,) = best_seconds([partial(peer.fit, X, y, sensitive_features=parts)], 1)
        errors = sum(
            share * (peer.predictors_[index].predict(X) != y)
            for index, share in peer.weights_.items()
            if share
        )
        reached = wo.worst_case(errors, wo.Groups(), sensitive_features=parts).risk
        equal = [each["round"] for each in history if each["upper"] <= reached + 1e-3]
        game.set_params(max_rounds=(equal or [len(history)])[0])
        (seconds,) = best_seconds([ours], 2)
        return (
            f"{name} by {group}{' and label' * by_label}",
            type(learner).__name__,
            f"{reached:.4f}, {peer.n_oracle_calls_} fits, {theirs:.2f} s",
            f"{game.risks_.randomized:.4f}, {game.n_iter_} fits, {seconds:.2f} s",
            f"{theirs / seconds:.1f}" if equal else "not reached",
            f"{value:.4f}, {len(history)} fits, {whole:.2f} s",
        )

    learners = [
        LogisticRegression(max_iter=1000),
        LGBMClassifier(n_estimators=50, num_leaves=8, n_jobs=1, verbose=-1),
    ]
    tasks = [("compas", "sex"), ("compas", "age_cat"), ("adult", "sex"), ("adult", "race")]
    header = [
        "Groups",
        "Learner",
        "fairlearn",
        "Ours, to the same error",
        "Times faster",
        "Ours, to the end",
    ]
    print_table(
        header,
        (
            row(*task, by_label, each)
            for task in tasks
            for by_label in (False, True)
            for each in learners
        ),
    )


def paper_compas(options):
    """Test error in percent, on 70/30 splits. The groups are (white or not) x sex."""
    table = load(options.data, "compas", "charge_description")
    groups = 2 * (table.X["race"] == "Caucasian").to_numpy() + (table.X["sex"] == "Male").to_numpy()
    table = type(table)(table.X, table.y, groups, None)
    models = {
        "Plain": wo.GameClassifier(uncertainty=wo.Empirical(), loss="error"),
        "FrankWolfe, chi-square": wo.GameClassifier(
            uncertainty=wo.ChiSquareBall(0.1), solver=wo.FrankWolfe(), loss="error", max_rounds=15
        ),
        "FrankWolfe, groups & chi-square": wo.GameClassifier(
            uncertainty=wo.Groups() & wo.ChiSquareBall(0.1),
            solver=wo.FrankWolfe(),
            loss="error",
            max_rounds=15,
        ),
        "GenAdaBoost, chi-square": wo.GameClassifier(
            uncertainty=wo.ChiSquareBall(0.1), solver=wo.GenAdaBoost(), max_rounds=15
        ),
        "FullyCorrective, groups": wo.GameClassifier(uncertainty=wo.Groups(), loss="error"),
    }

    def errors(model, seed):
        train, test = table.split(0.3, seed)
        wrong = (
            model.fit(train.X, train.y, sensitive_features=train.groups).predict(test.X) != test.y
        )
        return 100 * wrong.mean(), 100 * pd.Series(wrong).groupby(test.groups).mean().max()

    def row(name):
        average, worst = np.array([errors(models[name], seed) for seed in range(options.splits)]).T
        return (
            name,
            mean_and_error(average, 1),
            mean_and_error(worst, 1),
            f"{worst.std(ddof=1):.1f}",
        )

    print_table(["Model", "Average", "Worst group", "Its spread between splits"], map(row, models))


def paper_synthetic(options):
    """The randomised ensemble's CVaR(0.7) of the error on 1,000 test rows, after 15 rounds."""

    def draw(rng):
        y = rng.random(1000) < 0.3
        centres = np.array([[-3, 1], [3, 0], [0, -3]])[rng.integers(3, size=1000)]
        return rng.normal(size=(1000, 2)) + y[:, None] * centres, y

    def risks(solver, seed):
        rng = np.random.default_rng(seed)
        game = wo.GameClassifier(
            uncertainty=wo.CVaR(0.7), solver=solver, loss="error", max_rounds=15
        )
        return game.fit(*draw(rng)).risks(*draw(rng))

    def row(solver):
        _, randomized, plain = np.array([risks(solver, seed) for seed in range(options.splits)]).T
        return (
            f"`{type(solver).__name__}`",
            mean_and_error(randomized),
            mean_and_error(plain),
            f"{randomized.std(ddof=1):.3f}",
        )

    solvers = [wo.FrankWolfe(), wo.GenAdaBoost(), wo.GamePlay(), wo.FullyCorrective()]
    print_table(["Solver", "Ensemble", "Plain", "Spread between draws"], map(row, solvers))


if __name__ == "__main__":
    parts = [learner_calls, against_fairlearn, paper_compas, paper_synthetic]
    run(__doc__, parts, splits={"type": int, "default": 20})
