"""The games: learner calls, time beside fairlearn, and the RAI paper's two experiments."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression

import worstoff as wo
from benchmarks.figures import Figure, at_least, at_most, code, mean
from benchmarks.tables import load, one_hot

TEMPERATURES = [0.03, 0.1, 0.3, 1.0]
GAP = 1e-3


def learner_calls(bench):
    """Rounds to a gap of 1e-3 with exact stumps. GamePlay gets the best of four temperatures."""

    def rounds(table, uncertainty, solver, most):
        game = wo.GameClassifier(wo.DecisionStump(), uncertainty, solver=solver, max_rounds=most)
        game.fit(table.X, table.y, sensitive_features=table.groups)
        return game.n_iter_, game.certificate_.gap <= GAP

    sets = [wo.Groups(), wo.Groups(by_label=True), wo.CVaR(0.7), wo.CVaR(0.3)]
    tasks = [
        ("compas", "race"),
        ("adult", "race"),
        ("bank_marketing", "job"),
        ("acs_income", "sex"),
    ]
    for (name, group), uncertainty in product(bench.size(tasks, quick=tasks[:1]), sets):
        table = load(bench.data, name, group).take(slice(bench.size(10_000, quick=2_000)))
        ours, has_ended = rounds(table, uncertainty, wo.FullyCorrective(), 500)
        assert has_ended
        fewest, ends = bench.size(5_000, quick=500), []
        for temperature in TEMPERATURES:
            fewest, has_ended = rounds(table, uncertainty, wo.GamePlay(temperature), fewest)
            ends.append(has_ended)
        yield {
            "Table": f"{name} by {group}",
            "Set": code(uncertainty),
            "FullyCorrective": ours,
            "GamePlay": fewest if any(ends) else f"over {fewest:,}",
            "Times fewer": Figure(fewest / ours, ",.1f", at_least(10)),
        }


def against_fairlearn(bench):
    """The randomised ensemble's worst error on the training rows, which is what both minimise.

    fairlearn must be told a bound, and gets the value that our game finds. We are then timed to
    the first round that is within 0.001 of what fairlearn reached.
    """
    reductions = bench.peer("fairlearn.reductions")

    def compared(learner, X, y, parts):
        game = wo.GameClassifier(learner, wo.Groups(), loss="error")
        ours = partial(game.fit, X, y, sensitive_features=parts)
        (whole,) = bench.seconds(ours)
        history, value = game.history_, game.risks_.randomized

        bound = reductions.BoundedGroupLoss(reductions.ZeroOneLoss(), upper_bound=value)
        peer = reductions.ExponentiatedGradient(learner, bound)
        (theirs,) = bench.seconds(partial(peer.fit, X, y, sensitive_features=parts))
        errors = sum(
            share * (peer.predictors_[index].predict(X) != y)
            for index, share in peer.weights_.items()
            if share
        )
        reached = wo.worst_case(errors, wo.Groups(), sensitive_features=parts).risk
        equal = [each["round"] for each in history if each["upper"] <= reached + GAP]
        game.set_params(max_rounds=(equal or [len(history)])[0])
        (seconds,) = bench.seconds(ours, repeats=2)
        return {
            "fairlearn": f"{reached:.4f}, {peer.n_oracle_calls_} fits, {theirs:.2f} s",
            "Ours, to the same error": (
                f"{game.risks_.randomized:.4f}, {game.n_iter_} fits, {seconds:.2f} s"
                if equal
                else "not reached"
            ),
            "Times faster": Figure(theirs / seconds if equal else 0, ".1f", at_least(5)),
            "Ours, to the end": f"{value:.4f}, {len(history)} fits, {whole:.2f} s",
        }

    learners = [
        LogisticRegression(max_iter=1000),
        LGBMClassifier(n_estimators=50, num_leaves=8, n_jobs=1, verbose=-1),
    ]
    tasks = [("compas", "sex"), ("compas", "age_cat"), ("adult", "sex"), ("adult", "race")]
    for name, group in bench.size(tasks, quick=tasks[:1]):
        table = load(bench.data, name, group)
        X = one_hot(table.X).set_params(sparse_threshold=0).fit_transform(table.X)
        for by_label, learner in product((False, True), learners):
            yield {
                "Groups": f"{name} by {group}{' and label' * by_label}",
                "Learner": type(learner).__name__,
            } | compared(learner, X, table.y, table.cells if by_label else table.groups)


def paper_compas(bench):
    """Test error in percent, on 70/30 splits. The groups are (white or not) x sex."""
    table = load(bench.data, "compas", "charge_description")
    groups = 2 * (table.X["race"] == "Caucasian").to_numpy() + (table.X["sex"] == "Male").to_numpy()
    table = replace(table, groups=groups, clusters=None)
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

    published = {"Plain": "32.2 and 34.0", "FrankWolfe, chi-square": "31.5 and 32.8"}
    for name, model in models.items():
        average, worst = np.transpose([errors(model, s) for s in range(bench.size(20, quick=2))])
        yield {
            "Model": name,
            "Average": mean(average, ".1f"),
            "Worst group": mean(worst, ".1f"),
            "Its spread between splits": Figure(worst.std(ddof=1), ".1f"),
            "The authors' code": published.get(name, ""),
        }


def paper_synthetic(bench):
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

    # The paper's own solvers are held to its figures, and the others to the better of those.
    solvers = [wo.FrankWolfe(), wo.GenAdaBoost(), wo.GamePlay(), wo.FullyCorrective()]
    for solver in solvers:
        _, randomized, plain = np.transpose([risks(solver, seed) for seed in range(20)])
        published = 0.347 if isinstance(solver, wo.GenAdaBoost) else 0.346
        yield {
            "Solver": f"`{type(solver).__name__}`",
            "Ensemble": mean(randomized, target=at_most(published)),
            "Plain": mean(plain),
            "Spread between draws": Figure(randomized.std(ddof=1), ".3f"),
        }


PARTS = [learner_calls, against_fairlearn, paper_compas, paper_synthetic]
