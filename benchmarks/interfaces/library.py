"""Fitting, predicting, auditing and saving from NumPy, pandas and Polars."""

import io
import pickle
from functools import partial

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
from benchmarks.figures import Figure, at_most, below
from benchmarks.interfaces.inputs import Case, draw, has_text
from benchmarks.tables import Table, one_hot

TREES = 100
SETS = {"By group": wo.Groups(), "By label": wo.Groups(by_label=True), "CVaR": wo.CVaR(0.5)}
LIBRARIES = ["NumPy", "pandas", "Polars"]
LEARNER = LGBMClassifier(n_estimators=20, num_leaves=8, n_jobs=1, verbose=-1)


def cases(bench):
    """Small, then with many groups, with text, wide and long. Each library meets each."""
    middle, wide, long = bench.size((100_000, 500, 3_000_000), quick=(20_000, 100, None))
    shapes = [(1_000,), (middle, 20, middle // 10), (middle, 20, 2, True), (2_000, wide)]
    if long is None:
        return [Case(LIBRARIES[index % 3], *shape) for index, shape in enumerate(shapes)]
    longest = [("NumPy", long), ("pandas", long, 20, 10_000), ("Polars", long, 20, 10_000, True)]
    every = [Case(library, *shape) for shape in shapes for library in LIBRARIES]
    return every + [Case(*each) for each in longest]


def repeats(bench, case):
    cells = case.n_rows * case.n_columns
    return 3 if cells < 100_000 else bench.size(2, quick=1) if cells < 10**7 else 1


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


def boosting(bench):
    """One booster of 100 trees over LightGBM's time; the default fit over an early-stopped one."""
    for case in cases(bench):
        rows = draw(case)
        jobs = [plain_trees, stopped_trees, default_trees]
        jobs += [partial(trees, uncertainty=each) for each in SETS.values()]
        plain, stopped, default, *ours = bench.seconds(
            *(partial(job, rows) for job in jobs), repeats=repeats(bench, case)
        )
        ratios = (Figure(each / plain, target=at_most(1.3)) for each in ours)
        yield {
            **case.labels,
            "LightGBM, s": Figure(plain),
            **dict(zip(SETS, ratios, strict=True)),
            "The default fit": Figure(default / stopped, target=at_most(4)),
        }


def other_fits(bench):
    """A linear model, a game and the calibrator, each over its peer's time."""
    pairs = {
        "Linear": (line, plain_line),
        "A game's round": (game, plain_learner),
        "Calibrator": (calibrator, plain_calibrator),
    }
    for case in cases(bench):
        rows, row = draw(case), case.labels
        for name, (ours, peer) in pairs.items():
            turns = [bench.timed(ours, rows) for _ in range(repeats(bench, case))]
            (theirs,) = bench.seconds(partial(peer, rows), repeats=len(turns))
            rounds = turns[0][0].n_iter_ if ours is game else 1
            seconds = min(seconds for _, seconds in turns) / rounds
            row |= {
                f"{name}, s": Figure(seconds, ".3f"),
                f"{name}: ratio": Figure(seconds / theirs),
            }
        yield row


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


def prediction(bench):
    """predict_proba over its peer's time, for many rows and for one."""
    many, wide = bench.size((1_000_000, 500), quick=(20_000, 100))
    shapes = [(many, 20, 2, False), (many, 20, 10_000, True), (many // 20, wide, 2, False)]
    every = [Case(library, *shape) for shape in shapes for library in LIBRARIES]
    for case in bench.size(every, quick=every[::4]):
        rows = draw(case)
        pairs = predictors(rows.head(max(case.n_rows // 20, 1_000)))
        for asked, turns, target in (rows, 1, at_most(1.2)), (rows.head(1), 30, below(2)):
            row = case.labels | {"Rows asked": len(asked.y)}
            for name, pair in pairs.items():
                ours, theirs = bench.seconds(
                    *(partial(each, asked) for each in pair), repeats=turns
                )
                row[name] = Figure(ours / theirs, target=target if name == "Boosting" else None)
            yield row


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


def audits(bench):
    """The audit and its report, over the time of pandas's means by group and a page of them."""
    for case in cases(bench):
        rows = draw(case)
        audit = partial(wo.audit, rows.y, rows.scores, sensitive_features=rows.groups)
        result, (means, _) = audit(), audit_by_hand(rows)
        jobs = [audit, partial(audit, X=rows.X), partial(audit_by_hand, rows)]
        ours, sliced, theirs = bench.seconds(*jobs, repeats=repeats(bench, case))
        jobs = [result.to_html, result.__str__, result.to_dict, partial(page_by_hand, means)]
        page, text, data, their_page = bench.seconds(*jobs, repeats=bench.size(2, quick=1))
        yield case.labels | {
            "Audit, s": Figure(ours, ".3f"),
            "Audit: ratio": Figure(ours / theirs, ".1f"),
            "With slices, s": Figure(sliced, ".3f"),
            "Page, s": Figure(page),
            "Page: ratio": Figure(page / their_page, ".1f"),
            "Text, s": Figure(text, ".3f"),
            "`to_dict`, s": Figure(data, ".3f"),
        }


def files(bench):
    """Saving and loading, over the time of pickle, which checks nothing."""
    path, pickled = bench.scratch / "model", bench.scratch / "pickle"
    fits = {"Boosting": trees, "Linear": line, "Game": linear_game, "Calibrator": calibrator}
    shapes = [(1_000,), bench.size((100_000, 20, 10_000, True), quick=(10_000, 20, 1_000, True))]
    for case in (Case("Polars", *shape) for shape in shapes):
        for name, fit in fits.items():
            model = fit(draw(case))
            save, dump, load, undump = bench.seconds(
                partial(wo.save, model, path),
                lambda model=model: pickled.write_bytes(pickle.dumps(model)),
                partial(wo.load, path),
                lambda: pickle.loads(pickled.read_bytes()),
                repeats=3,
            )
            yield case.labels | {
                "Model": name,
                "Save, ms": Figure(1e3 * save, ".1f"),
                "Save: ratio": Figure(save / dump, ".1f"),
                "Load, ms": Figure(1e3 * load, ".1f"),
                "Load: ratio": Figure(load / undump, ".1f"),
            }


def draw_and_fit(case, fit):
    fits = {name: partial(trees, uncertainty=each) for name, each in SETS.items()}
    fits |= {"plain": plain_trees, "stopped": stopped_trees, "default": default_trees, None: id}
    fits[fit](draw(Case(*case)))


def memory(bench):
    """The peak of a process that holds a table and fits 100 trees, over that with LightGBM."""
    for case in cases(bench)[bench.size(-3, quick=-1) :]:
        peaks = {
            fit: bench.alone(draw_and_fit, tuple(case), fit).megabytes
            for fit in (None, "plain", "stopped", "default", *SETS)
        }
        yield {
            **case.labels,
            "Before the fit, MB": Figure(peaks[None], ",.0f"),
            "LightGBM, MB": Figure(peaks["plain"], ",.0f"),
            **{name: Figure(peaks[name] / peaks["plain"], target=at_most(1.5)) for name in SETS},
            "The default fit": Figure(peaks["default"] / peaks["stopped"], target=at_most(1.5)),
        }


PARTS = [boosting, other_fits, prediction, audits, files, memory]
