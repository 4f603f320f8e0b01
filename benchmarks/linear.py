"""The linear models beside CVXPY with Clarabel, and beside scikit-learn. Use an idle machine."""

import time
from functools import partial

import cvxpy as cp
import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from tables import best_seconds, load, one_hot, print_table, run

import worstoff as wo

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


def against_cvxpy(options):
    """Logistic regression on 30,000 rows. Both get the same matrix. Our default tol is 1e-6."""
    tasks = {"synthetic, 50 dense": synthetic(30_000, 50)}
    for name, group in ("adult", "race"), ("taiwan_credit", "education"):
        table = load(options.data, name, group).take(slice(30_000))
        X = one_hot(table.X).fit_transform(table.X)
        tasks[f"{name}, {X.shape[1]} {'sparse' if sparse.issparse(X) else 'dense'}"] = (
            X,
            table.y,
            table.groups,
        )

    def row(name, adversary):
        seconds, rough = best_seconds(
            [partial(ours, adversary, *tasks[name], **each) for each in ({}, {"tol": 1e-4})], 5
        )
        certificate, start = ours(adversary, *tasks[name]).certificate_, time.perf_counter()
        value = conic(adversary, *tasks[name])
        theirs = time.perf_counter() - start
        outcome = "CVXPY fails" if value is None else f"{certificate.upper / value - 1:.0e}"
        timings = (
            f"{seconds:.3f}",
            f"{theirs:.1f}",
            f"{theirs / seconds:,.0f}",
            f"{theirs / rough:,.0f}",
        )
        return name, f"`{adversary!r}`", *timings, outcome, f"{certificate.gap:.0e}"

    header = [
        "Table",
        "Adversary",
        "Ours, s",
        "CVXPY, s",
        "Times faster",
        "At tol 1e-4",
        "Objective differs by",
        "Our gap",
    ]
    print_table(header, (row(name, each) for name in tasks for each in ADVERSARIES))


def against_scikit_learn(options):
    """A million rows x 100 features, beside LogisticRegression at its default tolerance."""
    X, y, groups = synthetic(1_000_000, 100)
    plain = partial(LogisticRegression(C=1 / (L2 * len(y))).fit, X, y)

    def row(adversary):
        theirs, seconds = best_seconds([plain, partial(ours, adversary, X, y, groups)], 2)
        return f"`{adversary!r}`", f"{seconds:.2f}", f"{theirs:.2f}", f"{seconds / theirs:.2f}"

    print_table(
        ["Adversary", "Ours, s", "scikit-learn, s", "Ratio"],
        map(row, [wo.Empirical(), *ADVERSARIES]),
    )


if __name__ == "__main__":
    run(__doc__, [against_cvxpy, against_scikit_learn])
