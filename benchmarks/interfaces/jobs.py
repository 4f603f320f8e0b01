"""Each feature as a user calls it, and the same job done without worstoff."""

import io

import numpy as np
import pandas as pd
import polars as pl
from lightgbm import LGBMClassifier
from scipy.special import logit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import worstoff as wo
from benchmarks.baselines import early_stopped
from benchmarks.interfaces.inputs import has_text
from benchmarks.tables import Table, one_hot

TREES = 100
SETS = {"By group": wo.Groups(), "By label": wo.Groups(by_label=True), "CVaR": wo.CVaR(0.5)}
LEARNER = LGBMClassifier(n_estimators=20, num_leaves=8, n_jobs=1, verbose=-1)


def by_hand(X):
    """What LightGBM and scikit-learn need done first: text as pandas categories."""
    if not has_text(X):
        return X.to_numpy() if isinstance(X, pl.DataFrame) else X
    if isinstance(X, pl.DataFrame):
        return X.cast({pl.String: pl.Categorical}).to_pandas()
    if isinstance(X, np.ndarray):
        X = pd.DataFrame(X).infer_objects().add_prefix("x")
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def plain_trees(rows):
    return LGBMClassifier(n_estimators=TREES, n_jobs=1, verbose=-1).fit(
        by_hand(rows.X), np.asarray(rows.y)
    )


def one_hot_line(X, y):
    return make_pipeline(one_hot(X), LogisticRegression()).fit(X, y)


def plain_line(rows):
    fit = one_hot_line if has_text(rows.X) else LogisticRegression().fit
    return fit(by_hand(rows.X), np.asarray(rows.y))


def log_odds_and_group(rows):
    groups = pd.Categorical(np.asarray(rows.groups))
    return pd.DataFrame({"odds": logit(np.asarray(rows.scores)), "group": groups})


def plain_calibrator(rows):
    """A logistic regression on the log odds and the group."""
    return one_hot_line(log_odds_and_group(rows), np.asarray(rows.y))


def fitted(model, rows):
    return model.fit(rows.X, rows.y, sensitive_features=rows.groups)


def trees(rows, uncertainty=SETS["By group"]):
    options = {"early_stopping": False, "n_estimators": TREES, "n_jobs": 1}
    return fitted(wo.RobustBoostingClassifier(uncertainty, **options), rows)


def default_trees(rows):
    return fitted(wo.RobustBoostingClassifier(n_jobs=1), rows)


def stopped_trees(rows):
    y = pd.factorize(np.asarray(rows.y), sort=True)[0]
    return early_stopped(Table(pd.DataFrame(by_hand(rows.X), copy=False), y, y, None), 0)


def line(rows):
    return fitted(wo.RobustLinearClassifier(), rows)


def game(rows):
    """Its learner gets the table as it is given."""
    model = wo.GameClassifier(LEARNER, wo.Groups(), max_rounds=3, tol=0)
    return fitted(model, rows._replace(X=by_hand(rows.X)))


def plain_learner(rows):
    """A round must also find the new member's losses."""
    X = by_hand(rows.X)
    model = clone(LEARNER).fit(X, np.asarray(rows.y))
    model.predict_proba(X)
    return model


def linear_game(rows):
    return fitted(wo.GameClassifier(max_rounds=3), rows)


def calibrator(rows):
    return wo.GroupCalibrator().fit(rows.scores, rows.y, sensitive_features=rows.groups)


def predictors(training):
    """Ours and its peer's, each a function of rows."""

    def directly(model):
        return lambda rows: model.predict_proba(rows.X)

    def prepared(*models):
        def predict(rows):
            X = by_hand(rows.X)
            return [model.predict_proba(X) for model in models]

        return predict

    ensemble, ours, theirs = game(training), calibrator(training), plain_calibrator(training)
    members = [plain_learner(training)] * len(ensemble.estimators_)
    return {
        "Boosting": (directly(trees(training)), prepared(plain_trees(training))),
        "Linear": (directly(line(training)), prepared(plain_line(training))),
        "Game": (prepared(ensemble), prepared(*members)),
        "Calibrator": (
            lambda rows: ours.transform(rows.scores, sensitive_features=rows.groups),
            lambda rows: theirs.predict_proba(log_odds_and_group(rows)),
        ),
    }


def audit_by_hand(rows):
    """Each group's means and the overall AUC, with no interval."""
    y, scores = pd.factorize(np.asarray(rows.y), sort=True)[0], np.asarray(rows.scores)
    chosen = scores >= 0.5
    columns = {"error": chosen != y, "selected": chosen, "brier": (scores - y) ** 2}
    columns |= {"hits": np.where(y, chosen, np.nan), "alarms": np.where(y, np.nan, chosen)}
    columns["log_loss"] = -np.log(np.where(y, scores, 1 - scores))
    means = pd.DataFrame(columns).groupby(np.asarray(rows.groups)).mean()
    return means, roc_auc_score(y, scores)


def page_by_hand(means):
    """That table, and one plot of it."""
    from matplotlib.figure import Figure as Plot

    plot = Plot()
    plot.subplots().plot(means["error"].to_numpy(), "o")
    plot.savefig(io.StringIO(), format="svg")
    return means.to_html()
