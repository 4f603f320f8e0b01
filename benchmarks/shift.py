"""Natural shift: train on some environments, and test on others that no choice has seen."""

import numpy as np
from sklearn.base import clone

import worstoff as wo
from benchmarks.figures import Figure, mean
from benchmarks.tables import load

TASKS = [("acs_income", "state"), ("bank_marketing", "year"), ("flights", "month")]
LEARNERS = {
    "boosting": wo.RobustBoostingClassifier(n_jobs=1),
    "linear": wo.RobustLinearClassifier(standardize=True),
}
MOST_FOLDS = 4


def candidates(model, train):
    """Each size is chosen by holding out training environments."""
    yield "plain", clone(model).set_params(uncertainty=wo.Empirical())
    yield "worst environment", clone(model).set_params(uncertainty=wo.Groups())
    yield "chi-square 0.1", clone(model).set_params(uncertainty=wo.ChiSquareBall(0.1))
    curve = wo.choose_radius(model, train.X, train.y, environments=train.groups, n_folds=3)
    yield "chi-square, chosen", curve.choose()


def held_out_losses(table, learner):
    """Each method's loss in each environment, and each fold's chosen radius."""
    losses, chosen = {}, []
    for fold in np.unique(table.groups % MOST_FOLDS):
        held = table.groups % MOST_FOLDS == fold
        train, test = table.take(~held), table.take(held)
        for method, model in candidates(learner, train):
            model.fit(train.X, train.y, sensitive_features=train.groups)
            own = -np.log(model.predict_proba(test.X)[np.arange(len(test.y)), test.y])
            losses.setdefault(method, []).extend(
                own[test.groups == each].mean() for each in np.unique(test.groups)
            )
        chosen.append(f"{getattr(model.uncertainty_, 'radius', 0):g}")
    return losses, chosen


def environments(bench):
    """Log loss in each held-out environment. A change is from plain, with its error over them."""
    for name, column in bench.size(TASKS, quick=TASKS[1:2]):
        table = load(bench.data, name, column).sample(bench.size(40_000, quick=4_000))
        for learner, model in LEARNERS.items():
            losses, chosen = held_out_losses(table, model)
            for method, own in losses.items():
                change = mean(np.subtract(own, losses["plain"]), ".4f")
                yield {
                    "Held out": f"{name}, {len(own)} {column}s",
                    "Learner": learner,
                    "Trained for": method + f" ({', '.join(chosen)})" * ("chosen" in method),
                    "Mean": Figure(np.mean(own), ".4f"),
                    "Worst": Figure(max(own), ".4f"),
                    "Change in the mean": "" if method == "plain" else change,
                }


PARTS = [environments]
