"""The linear models beside CVXPY with Clarabel, and beside scikit-learn."""

from functools import partial

import cvxpy as cp
import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import worstoff as wo
from benchmarks.figures import Figure, at_least, at_most, code
from benchmarks.tables import load, one_hot

L2 = 1e-3
ADVERSARIES = [
    wo.CVaR(0.7),
    wo.ChiSquareBall(0.2),
    wo.KLBall(0.1),
    wo.Groups(),
    wo.Wasserstein(0.02, 2),
]


def synthetic(n_rows, n_features):
    """Correlated features, and five groups that differ in how noisy their labels are."""
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(n_rows, n_features)), rng.integers(5, size=n_rows)
    X[:, 1:] += 0.5 * X[:, :1]
    signal = X @ rng.normal(size=n_features) * 4 / np.sqrt(n_features) + X[:, 1] * (groups - 2)
    return X, (signal > rng.logistic(size=n_rows) * (1 + groups / 8)).astype(int), groups


def ours(adversary, X, y, groups, **options):
    if isinstance(adversary, wo.Wasserstein):
        return wo.RobustLinearClassifier(perturbation=adversary, l2=L2, **options).fit(X, y)
    return wo.RobustLinearClassifier(adversary, l2=L2, **options).fit(
        X, y, sensitive_features=groups
    )


def conic(adversary, X, y, groups):
    """The same objective, through each set's textbook dual. Sums suit the solver's tolerances."""
    n, coef, intercept, shift = len(y), cp.Variable(X.shape[1]), cp.Variable(), cp.Variable()
    losses, limits = cp.logistic(cp.multiply(1 - 2 * y, X @ coef + intercept)), []
    match adversary:
        case wo.CVaR(alpha=alpha):
            total = n * shift + cp.sum(cp.pos(losses - shift)) / alpha
        case wo.ChiSquareBall(radius=radius):
            total = n * shift + np.sqrt(n * (1 + radius)) * cp.norm(cp.pos(losses - shift))
        case wo.KLBall(radius=radius):
            price, bound, top = cp.Variable(nonneg=True), cp.Variable(n), cp.Variable(n)
            cone = cp.ExpCone(top - shift, price * np.ones(n), bound)
            total, limits = (
                n * (shift + price * radius),
                [cone, cp.sum(bound) <= n * price, losses <= top],
            )
        case wo.Groups():
            shares = n / np.bincount(groups)[groups]
            total = cp.max(sparse.csr_array((shares, (groups, np.arange(n)))) @ losses)
        case wo.Wasserstein(radius=radius):
            total = cp.sum(losses) + n * radius * cp.norm(coef)
    problem = cp.Problem(cp.Minimize(total + n * L2 / 2 * cp.sum_squares(coef)), limits)
    try:
        value = problem.solve(cp.CLARABEL) / n
    except cp.SolverError:
        return None
    return value if problem.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE) else None


def tasks(bench):
    n_rows = bench.size(30_000, quick=2_000)
    yield "synthetic, 50 dense", synthetic(n_rows, 50)
    for name, group in ("adult", "race"), ("taiwan_credit", "education"):
        table = load(bench.data, name, group).take(slice(n_rows))
        X = one_hot(table.X).fit_transform(table.X)
        kind = "sparse" if sparse.issparse(X) else "dense"
        yield f"{name}, {X.shape[1]} {kind}", (X, table.y, table.groups)


def against_cvxpy(bench):
    """Logistic regression beside CVXPY with Clarabel, on the same matrix."""
    for name, task in tasks(bench):
        for adversary in ADVERSARIES:
            (seconds,) = bench.seconds(partial(ours, adversary, *task), repeats=5)
            upper = ours(adversary, *task).certificate_.upper
            value, theirs = bench.timed(conic, adversary, *task)
            difference = value and Figure(abs(upper / value - 1), ".0e", at_most(1e-4))
            yield {
                "Table": name,
                "Adversary": code(adversary),
                "Ours, s": Figure(seconds, ".3f"),
                "CVXPY, s": Figure(theirs, ".1f"),
                "Times faster": Figure(theirs / seconds, ",.0f", at_least(100)),
                "Objective differs by": difference or "CVXPY fails",
            }


def against_scikit_learn(bench):
    """A hundred dense features, beside LogisticRegression at its default tolerance."""
    X, y, groups = synthetic(bench.size(1_000_000, quick=50_000), 100)
    plain = partial(LogisticRegression(C=1 / (L2 * len(y))).fit, X, y)
    for adversary in wo.Empirical(), *ADVERSARIES:
        theirs, seconds = bench.seconds(plain, partial(ours, adversary, X, y, groups), repeats=2)
        yield {
            "Adversary": code(adversary),
            "Ours, s": Figure(seconds),
            "scikit-learn, s": Figure(theirs),
            "Ratio": Figure(seconds / theirs, target=at_most(5)),
        }


PARTS = [against_cvxpy, against_scikit_learn]
