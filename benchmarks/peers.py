"""Other libraries for robust or fair training, each on a task that both can do."""

import sys
import types
import warnings
from functools import partial

import numpy as np
import torch
from sklearn.metrics import log_loss

import worstoff as wo
from benchmarks.accuracy import robust, worst_part
from benchmarks.baselines import early_stopped, lightgbm_model
from benchmarks.figures import Figure, code, mean
from benchmarks.linear import synthetic
from benchmarks.tables import TEST_SHARE, load, one_hot


def import_dro(bench, name):
    """Without its networks, which are not measured and would need torchvision."""
    sys.modules.setdefault("dro.neural_model", types.ModuleType("dro.neural_model"))
    return bench.peer(f"dro.{name}")


def logistic_losses(scores, y):
    return np.logaddexp(0, (1 - 2 * y) * scores)


def dro_linear(bench):
    """Logistic regression on 20 features with no penalty. Where Clarabel fails, dro gets ECOS."""
    peer = import_dro(bench, "linear_model")
    X, y, _ = synthetic(bench.size(30_000, quick=2_000), 20)
    tasks = [
        (wo.CVaR(0.7), peer.CVaRDRO, {"alpha": 0.7}),
        (wo.ChiSquareBall(0.2), peer.Chi2DRO, {"eps": 0.2}),
        (wo.KLBall(0.1), peer.KLDRO, {"eps": 0.1}),
        (wo.Wasserstein(0.02, 2), peer.WassersteinDRO, {"eps": 0.02, "p": 2}),
    ]

    def objective(adversary, coef, intercept):
        losses = logistic_losses(X @ np.ravel(coef) + intercept, y)
        if isinstance(adversary, wo.Wasserstein):
            return losses.mean() + adversary.radius * np.linalg.norm(coef)
        return wo.worst_case(losses, adversary).risk

    def solved(kind, settings):
        """Only the attempt that succeeds is timed."""
        for solver in "CLARABEL", "ECOS":
            model = kind(X.shape[1], "logistic", solver=solver)
            model.update(settings)
            try:
                return model, bench.timed(model.fit, X, 2 * y - 1)[1]
            except Exception as error:  # Each of its models has an error of its own.
                failure = error
        raise failure

    for adversary, kind, settings in tasks:
        role = "perturbation" if isinstance(adversary, wo.Wasserstein) else "uncertainty"
        ours = wo.RobustLinearClassifier(**{role: adversary}, l2=0)
        (seconds,) = bench.seconds(partial(ours.fit, X, y), repeats=3)
        theirs, their_seconds = solved(kind, settings)
        yield {
            "Adversary": code(adversary),
            "Ours, s": Figure(seconds, ".3f"),
            "dro, s": Figure(their_seconds, ".1f"),
            "Its solver": theirs.solver,
            "Times faster": Figure(their_seconds / seconds, ",.0f"),
            "Our objective": Figure(objective(adversary, ours.coef_, ours.intercept_), ".6f"),
            "dro's": Figure(objective(adversary, theirs.theta, theirs.b), ".6f"),
        }


def dro_trees(bench):
    """100 trees on Adult, with a column for each category: seconds, and the set's test risk."""
    peer = import_dro(bench, "tree_model")
    table = load(bench.data, "adult", "sex")
    encoder = one_hot(table.X).set_params(sparse_threshold=0).fit(table.X)

    def fit_dro(kind, size, X, y):
        model = kind(size)
        model.update({"num_boost_round": 100, "num_threads": 1})
        model.fit(X, y)
        return partial(model.model.predict, raw_score=True)

    def fit_plain(X, y):
        return partial(lightgbm_model(y).fit(X, y).predict, raw_score=True)

    def fit_ours(uncertainty, X, y):
        options = {"early_stopping": False, "n_estimators": 100, "n_jobs": 1}
        return wo.RobustBoostingClassifier(uncertainty, **options).fit(X, y).decision_function

    def measure(fit, uncertainty, seed):
        train, test = table.split(TEST_SHARE, seed)
        scores, seconds = bench.timed(fit, encoder.transform(train.X), train.y)
        losses = logistic_losses(scores(encoder.transform(test.X)), test.y)
        return seconds, wo.worst_case(losses, uncertainty).risk

    # Its KL booster takes a temperature and no radius, so it has no counterpart here.
    tasks = [
        (wo.CVaR(0.5), peer.CVaRDRO_LGBM, 0.5),
        (wo.ChiSquareBall(0.1), peer.Chi2DRO_LGBM, 0.1),
    ]
    seeds = range(bench.size(5, quick=2))
    for uncertainty, kind, size in tasks:
        fits = partial(fit_dro, kind, size), partial(fit_ours, uncertainty)
        for name, fit in zip(("LightGBM", "dro", "worstoff"), (fit_plain, *fits), strict=True):
            seconds, risks = np.transpose([measure(fit, uncertainty, seed) for seed in seeds])
            yield {
                "Set": code(uncertainty),
                "Trained by": name,
                "Seconds": Figure(seconds.min()),
                "Test risk": mean(risks, ".4f"),
            }


def thresholds(bench):
    """The worst cell's test error, beside a threshold for each group on plain LightGBM's scores.

    Those are fitted on the rows that stopped it, and need each row's group to predict.
    """
    oxonfair, error_parity = bench.peer("oxonfair"), bench.peer("error_parity")

    def by_oxonfair(plain, held, test):
        fair = oxonfair.FairPredictor(plain, oxonfair.DataDict(held.y, held.X, held.groups))
        fair.fit(oxonfair.group_metrics.min_accuracy.min)
        return fair.predict(oxonfair.DataDict(test.y, test.X, test.groups))

    def by_error_parity(plain, held, test):
        """Equalised odds, at the costs that make both labels count equally."""
        fair = error_parity.RelaxedThresholdOptimizer(
            predictor=lambda X: plain.predict_proba(X)[:, 1],
            false_pos_cost=held.y.mean(),
            false_neg_cost=1 - held.y.mean(),
        )
        fair.fit(held.X, held.y, group=held.groups)
        return fair.predict(test.X, group=test.groups)

    def measure(table, seed):
        train, test = table.split(TEST_SHARE, seed)
        plain, held = early_stopped(train, seed), train.split(0.2, seed)[1]
        with warnings.catch_warnings(action="ignore"):
            decisions = {
                "plain": plain.predict(test.X),
                "oxonfair": by_oxonfair(plain, held, test),
                "error-parity": by_error_parity(plain, held, test),
                "worstoff": robust(wo.Groups(by_label=True), train, seed).predict(test.X),
            }
        return {name: worst_part(each != test.y, test.cells) for name, each in decisions.items()}

    names = ["compas", "adult", "taiwan_credit", "acs_income"]
    for name in bench.size(names, quick=names[:1]):
        table = load(bench.data, name, "sex")
        runs = [measure(table, seed) for seed in range(bench.size(10, quick=2))]
        yield {"Table, by sex": name} | {key: mean([run[key] for run in runs]) for key in runs[0]}


def skwdro(bench):
    """Logistic regression on 5 features at radius 0.02. Its distance is smoothed, of order 2."""
    peer = bench.peer("skwdro.linear_models")
    n_rows = bench.size(1_000, quick=50)
    X, y, _ = synthetic(n_rows + 20_000, 5)
    models = {
        "Plain": wo.RobustLinearClassifier(wo.Empirical(), l2=0),
        "skwdro": peer.LogisticRegression(rho=0.02),
        "worstoff": wo.RobustLinearClassifier(perturbation=wo.Wasserstein(0.02, 2), l2=0),
    }
    for name, model in models.items():
        _, seconds = bench.timed(model.fit, X[:n_rows], 2 * y[:n_rows] - 1)
        yield {
            "Trained by": name,
            "Rows": n_rows,
            "Seconds": Figure(seconds, ".3f"),
            "Test log loss": Figure(log_loss(y[n_rows:], model.predict_proba(X[n_rows:])), ".4f"),
        }


def sqwash(bench):
    """CVaR(0.2) of a batch of losses and its gradient, in torch."""
    criteria = wo.torch.RobustLoss(wo.CVaR(0.2)), bench.peer("sqwash").SuperquantileReducer(0.2)

    def step(criterion, losses):
        risk = criterion(losses)
        torch.autograd.grad(risk, losses)
        return risk.item()

    for n_rows in 256, 100_000:
        losses = torch.empty(n_rows).exponential_(generator=torch.Generator().manual_seed(0))
        jobs = [partial(step, each, losses.requires_grad_()) for each in criteria]
        ours, theirs = bench.seconds(*jobs, repeats=50)
        yield {
            "Losses": n_rows,
            "Ours, ms": Figure(1e3 * ours, ".3f"),
            "sqwash, ms": Figure(1e3 * theirs, ".3f"),
            "Ratio": Figure(ours / theirs),
            "Risk differs by": Figure(jobs[0]() / jobs[1]() - 1, ".0e"),
        }


PARTS = [dro_linear, dro_trees, thresholds, skwdro, sqwash]
