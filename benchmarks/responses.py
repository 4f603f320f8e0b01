"""A set's response beside CVXPY with Clarabel, and as the rows grow. Run it on an idle machine."""

import time
import tracemalloc
from functools import cache, partial

import cvxpy as cp
import numpy as np
from tables import best_seconds, print_table, run

import worstoff as wo
from worstoff.data.features import read_features
from worstoff.data.sample import read_sample
from worstoff.sets import Intersection, Union

SETS = [
    wo.Simplex(),
    wo.CVaR(0.2),
    wo.KLBall(0.1),
    wo.ChiSquareBall(2.0),
    wo.DivergenceBall("total_variation", 0.1),
    wo.DivergenceBall("hellinger", 0.1),
    wo.DivergenceBall("cressie_read", 0.5, power=3),
    wo.Groups(),
    wo.Groups(overlapping=True),
    wo.Groups() | wo.CVaR(0.9),
    wo.Groups() & wo.CVaR(0.2),
    wo.Groups() & wo.KLBall(0.5),
    wo.CVaR(0.2) & wo.KLBall(0.5),
    wo.CVaR(0.2) & wo.ChiSquareBall(1.0),
    wo.KLBall(0.3) & wo.ChiSquareBall(0.9),
    wo.Groups(overlapping=True) & wo.CVaR(0.4),
    wo.MMDBall(0.05),
    wo.MMDBall(0.05) & wo.CVaR(0.2),
]


def rows(n):
    """Exponential losses whose scale depends on 10 x 5 groups and on one of five features."""
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(n, 5)), rng.integers([10, 5], size=(n, 2))
    losses = rng.exponential(1 + groups.sum(axis=1) / 10 + (X[:, 0] > 1))
    table = cache(partial(read_features, X))
    return losses, groups, read_sample(n, sensitive_features=groups, table=table)[0]


def constraints(uncertainty, x, groups, sample, total=1):
    """In ratios x = w / p, which suit the solver's tolerances better than weights do."""
    n = len(sample)
    match uncertainty:
        case wo.Simplex():
            return []
        case wo.CVaR(alpha=alpha):
            return [x <= total / alpha]
        case wo.KLBall(radius=radius):
            return [-cp.sum(cp.entr(x)) <= n * radius]
        case wo.ChiSquareBall(radius=radius):
            return [cp.norm(x - 1) <= np.sqrt(n * radius)]
        case wo.DivergenceBall(divergence="total_variation", radius=radius):
            return [cp.norm1(x - 1) <= 2 * n * radius]
        case wo.DivergenceBall(divergence="hellinger", radius=radius):
            return [cp.sum(cp.sqrt(x)) >= n * (1 - radius / 2)]
        case wo.DivergenceBall(radius=radius, power=k):
            return [cp.sum(cp.power(x, k)) <= n * (1 + radius * k * (k - 1))]
        case wo.MMDBall(radius=radius):
            return [cp.norm(uncertainty.embed(sample).T @ x) <= n * radius]
        case wo.Groups(overlapping=overlapping):
            columns = groups.T if overlapping else [sample.groups.codes]
            return [x == sum(cp.Variable(each.max() + 1, nonneg=True)[each] for each in columns)]
        case Intersection(parts=parts):
            return [each for part in parts for each in constraints(part, x, groups, sample)]
        case Union(parts=parts):
            shares = [cp.Variable(n, nonneg=True) for _ in parts]
            limits = [x == sum(shares)]
            for part, share in zip(parts, shares, strict=True):
                total = cp.Variable()
                limits += [cp.sum(share) == n * total]
                limits += constraints(part, share, groups, sample, total)
            return limits


def against_cvxpy(options):
    """One response at 50,000 rows. Binding, and CVXPY's kernel features, are not timed."""
    losses, groups, sample = rows(50_000)

    def row(uncertainty):
        region = uncertainty.bind(sample)
        (ours,) = best_seconds([partial(region.respond, losses)], 3)
        x = cp.Variable(len(losses), nonneg=True)
        limits = [cp.sum(x) == len(losses), *constraints(uncertainty, x, groups, sample)]
        start = time.perf_counter()
        try:
            risk = cp.Problem(cp.Maximize(losses @ x), limits).solve(cp.CLARABEL) / len(losses)
            difference = f"{region.respond(losses).risk / risk - 1:.0e}"
        except cp.SolverError:
            difference = "CVXPY fails"
        theirs = time.perf_counter() - start
        return (
            f"`{uncertainty!r}`".replace("|", r"\|"),
            f"{1e3 * ours:.2f}",
            f"{theirs:.2f}",
            f"{theirs / ours:,.0f}",
            difference,
        )

    print_table(["Set", "Ours, ms", "CVXPY, s", "Times faster", "Risk differs by"], map(row, SETS))


def growth(options):
    """Nanoseconds per row of one response. Under n log n they would grow by 1.4 from end to end."""
    sizes = [100_000, 1_000_000, 10_000_000]
    problems = [rows(n) for n in sizes]

    def row(uncertainty):
        yield f"`{uncertainty!r}`".replace("|", r"\|")
        for losses, _, sample in problems:
            (seconds,) = best_seconds([partial(uncertainty.bind(sample).respond, losses)], 2)
            yield f"{1e9 * seconds / len(losses):.0f}"

    def sorting():
        yield "`numpy.argsort`"
        for losses, _, _ in problems:
            yield f"{1e9 * best_seconds([losses.argsort], 2)[0] / len(losses):.0f}"

    print_table(["Set", *(f"{n:,} rows" for n in sizes)], [sorting(), *map(row, SETS[:-1])])


def kernel_memory(options):
    """Binding MMDBall to 100,000 rows and one response. An n x n matrix would take 80,000 MB."""
    losses, _, sample = rows(100_000)
    tracemalloc.start()
    start = time.perf_counter()
    wo.MMDBall(0.05).bind(sample).respond(losses)
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print_table(["Seconds", "Peak MB"], [[f"{seconds:.2f}", f"{peak / 1e6:.0f}"]])


if __name__ == "__main__":
    run(__doc__, [against_cvxpy, growth, kernel_memory])
