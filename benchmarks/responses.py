"""A set's response beside CVXPY with Clarabel, and as the rows grow."""

from functools import cache, partial

import cvxpy as cp
import numpy as np

import worstoff as wo
from benchmarks.figures import Figure, at_least, at_most, below, code
from benchmarks.harness import allocated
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


def against_cvxpy(bench):
    """One response, beside CVXPY with Clarabel."""
    losses, groups, sample = rows(bench.size(50_000, quick=5_000))

    def conic(uncertainty):
        x = cp.Variable(len(losses), nonneg=True)
        limits = [cp.sum(x) == len(losses), *constraints(uncertainty, x, groups, sample)]
        return cp.Problem(cp.Maximize(losses @ x), limits)

    def solved(problem):
        try:
            return problem.solve(cp.CLARABEL) / len(losses)
        except cp.SolverError:
            return None

    for uncertainty in SETS:
        respond = partial(uncertainty.bind(sample).respond, losses)
        (ours,) = bench.seconds(respond, repeats=3)
        risk, theirs = bench.timed(solved, conic(uncertainty))
        yield {
            "Set": code(uncertainty),
            "Ours, ms": Figure(1e3 * ours),
            "CVXPY, s": Figure(theirs),
            "Times faster": Figure(theirs / ours, ",.0f", at_least(100)),
            "Risk differs by": Figure(respond().risk / risk - 1, ".0e") if risk else "CVXPY fails",
        }


def growth(bench):
    """Nanoseconds per row of one response, and how they grow beside n log n."""
    sizes = bench.size([100_000, 1_000_000, 10_000_000], quick=[10_000, 100_000])
    problems = [rows(n) for n in sizes]
    target = at_most(np.log(sizes[-1]) / np.log(sizes[0]))

    def row(name, job_for):
        times = [
            1e9 * bench.seconds(partial(job_for(sample), losses), repeats=2)[0] / len(losses)
            for losses, _, sample in problems
        ]
        cells = {f"{n:,} rows": Figure(each, ",.0f") for n, each in zip(sizes, times, strict=True)}
        return {"Set": name} | cells | {"Growth": Figure(times[-1] / times[0], ".1f", target)}

    for each in SETS[:-1]:
        yield row(code(each), lambda sample, each=each: each.bind(sample).respond)
    sorting = row("`numpy.argsort`", lambda _: np.argsort)
    yield sorting | {"Growth": Figure(sorting["Growth"].value, ".1f")}


def kernel_memory(bench):
    """Binding MMDBall to 100,000 rows and one response, beside an n x n matrix."""
    losses, _, sample = rows(100_000)
    peak, seconds = bench.timed(allocated, lambda: wo.MMDBall(0.05).bind(sample).respond(losses))
    yield {
        "Seconds": Figure(seconds),
        "Peak, MB": Figure(peak / 1e6, ",.0f"),
        "Share of the matrix": Figure(peak / (8 * len(losses) ** 2), ".2%", below(0.01)),
    }


PARTS = [against_cvxpy, growth, kernel_memory]
