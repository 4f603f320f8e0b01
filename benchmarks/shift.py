"""Natural shift: train on some environments, and test on others that no choice has seen."""

import numpy as np
from sklearn.base import clone
from tables import load, mean_and_error, print_table, run

import worstoff as wo

MOST_ROWS = 40_000
TASKS = {"acs_income": "state", "bank_marketing": "year", "flights": "month"}
MOST_FOLDS = 4


def candidates(model, train):
    """Each size is chosen by holding out training environments."""
    yield "plain", clone(model).set_params(uncertainty=wo.Empirical())
    yield "worst environment", clone(model).set_params(uncertainty=wo.Groups())
    yield "chi-square 0.1", clone(model).set_params(uncertainty=wo.ChiSquareBall(0.1))
    curve = wo.choose_radius(model, train.X, train.y, environments=train.groups, n_folds=3)
    yield "chi-square, chosen", curve.choose()


def held_out_environments(options):
    """Log loss in each held-out environment. A change is from plain, with its error over them."""
    models = {
        "boosting": wo.RobustBoostingClassifier(n_jobs=1),
        "linear": wo.RobustLinearClassifier(standardize=True),
    }

    def rows(name, learner):
        table = load(options.data, name, TASKS[name])
        table = table.take(np.random.default_rng(0).permutation(len(table.y))[:MOST_ROWS])
        losses, chosen = {}, []
        for fold in np.unique(table.groups % MOST_FOLDS):
            held = table.groups % MOST_FOLDS == fold
            train, test = table.take(~held), table.take(held)
            for method, model in candidates(models[learner], train):
                model.fit(train.X, train.y, sensitive_features=train.groups)
                own = -np.log(model.predict_proba(test.X)[np.arange(len(test.y)), test.y])
                losses.setdefault(method, []).extend(
                    own[test.groups == each].mean() for each in np.unique(test.groups)
                )
            chosen.append(f"{getattr(model.uncertainty_, 'radius', 0):g}")
        for method, own in losses.items():
            change = (
                "" if method == "plain" else mean_and_error(np.subtract(own, losses["plain"]), 4)
            )
            title = f"{method} ({', '.join(chosen)})" if "chosen" in method else method
            yield (
                f"{name}, {len(own)} {TASKS[name]}s",
                learner,
                title,
                f"{np.mean(own):.4f}",
                f"{max(own):.4f}",
                change,
            )

    header = ["Held out", "Learner", "Trained for", "Mean", "Worst", "Change in the mean"]
    print_table(
        header, (row for name in TASKS for learner in models for row in rows(name, learner))
    )


if __name__ == "__main__":
    run(__doc__, [held_out_environments])
