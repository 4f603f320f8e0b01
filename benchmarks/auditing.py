"""The audit where the truth is known, and its speed."""

from functools import partial
from itertools import product

import numpy as np
from scipy.special import expit, logit, ndtr
from sklearn.metrics import accuracy_score

import worstoff as wo
from benchmarks import miscalibration
from benchmarks.figures import Figure, at_least, at_most
from benchmarks.harness import allocated


def gap_error(bench):
    """The sufficiency gap in 200 groups of 100 rows. Uneven groups differ in size and in scores."""
    everything = []

    def trial(kind, is_uneven, seed):
        y, scores, groups, truth = miscalibration.draw(
            kind, np.random.default_rng([seed, len(everything)]), is_uneven=is_uneven
        )
        gap = wo.sufficiency_gap(y, scores, sensitive_features=groups, n_permutations=199)
        covers = gap.low - 1e-9 <= truth <= gap.high
        return (
            truth,
            abs(gap.estimate - truth),
            abs(gap.binned - truth),
            covers,
            gap.high - gap.low,
            gap.low > 0,
        )

    def row(name, truth, error, binned, covered, width, rejected):
        return {
            "Kind": name,
            "True gap": Figure(truth, ".4f"),
            "Mean error": Figure(error, ".4f", at_most(0.005)),
            "Binned's": Figure(binned, ".4f"),
            "Covered": Figure(covered, ".0%", at_least(0.9)),
            "Width": Figure(width, ".3f"),
            "Rejected": Figure(rejected, ".0%"),
        }

    seeds = range(bench.size(50, quick=2))
    for is_uneven, kind in product(
        (False, True), miscalibration.kinds(np.random.default_rng(0), 10)
    ):
        everything.append(np.mean([trial(kind, is_uneven, seed) for seed in seeds], axis=0))
        yield row(f"{kind}{', uneven' * is_uneven}", *everything[-1])
    yield row("All", *np.mean(everything, axis=0))


def worst_group_coverage(bench):
    """How often the interval holds the truly worst group's value."""

    def trial(sizes, spread, seed):
        rng = np.random.default_rng(seed)
        centres, groups = rng.normal(1, spread, len(sizes)), np.repeat(np.arange(len(sizes)), sizes)
        y = rng.random(len(groups)) < 0.5
        scores = expit((2 * y - 1) * centres[groups] + 1.5 * rng.normal(size=len(y)))
        result = wo.audit(y, scores, sensitive_features=groups)
        least, grid = centres.min(), np.linspace(-8, 8, 801)
        density = np.exp(-(grid**2) / 2) / np.exp(-(grid**2) / 2).sum()
        truth = {
            "error": ndtr(-least / 1.5),
            "true_positive_rate": ndtr(least / 1.5),
            "log_loss": density @ np.logaddexp(0, -least - 1.5 * grid),
            "auc": ndtr(np.sqrt(2) * least / 1.5),
        }
        covered = [
            result.worst_group(name).low <= value <= result.worst_group(name).high
            for name, value in truth.items()
        ]
        odds = result.parity["equalized_odds_difference"]
        return *covered, odds.low <= np.ptp(ndtr(centres / 1.5)) <= odds.high

    shapes = {
        "2 x 500": [500] * 2,
        "20 x 100": [100] * 20,
        "200 x 20": [20] * 200,
        "50, from 5 to 2,000": np.geomspace(5, 2000, 50).astype(int),
    }
    metrics = ["Error", "TPR", "Log loss", "AUC", "Equalised odds"]
    for (name, sizes), spread in product(shapes.items(), (0, 0.3)):
        covered = np.mean(
            [trial(sizes, spread, s) for s in range(bench.size(200, quick=10))], axis=0
        )
        shares = (Figure(each, ".1%", at_least(0.95)) for each in covered)
        labels = {"Groups x rows": name, "They differ": "yes" if spread else "no"}
        yield labels | dict(zip(metrics, shares, strict=True))


def false_flags(bench):
    """The share of audits that flag anything, and that find a planted fault. 10,000 rows."""

    def trial(n_groups, fault, seed):
        rng = np.random.default_rng(seed)
        n, context = 10_000, {}
        units = np.arange(n) // (5 if fault == "none, in clusters of 5" else 1)
        groups, X = rng.integers(n_groups, size=n)[units], rng.normal(size=(n, 8))[units]
        odds, noise = rng.normal(0, 1.5, n)[units], rng.logistic(size=n)[units]
        if units[1] == 0:
            context["clusters"] = units
        if fault == "none, weighted":
            context["sample_weight"] = rng.lognormal(0, 0.7, n)
        corner = (X[:, 0] > 0.5) & (X[:, 1] > 0.5)
        truth = {
            "one group's scores are noise": odds * (groups != 0),
            "one group's odds are off by 1": odds + (groups == 0),
            "all groups' odds are off by 0.25": odds + 0.25 * np.sign(groups % 2 - 0.5),
            "in a corner of 10%, scores are half noise": np.where(corner, odds / 2, odds),
            "in that corner, odds are off by 0.7": odds + 0.7 * corner,
        }.get(fault, odds)
        result = wo.audit(truth > noise, expit(odds), sensitive_features=groups, X=X, **context)
        if "corner" in fault:
            return any("x0 >" in each.rule or "x1 >" in each.rule for each in result.slices)
        if fault.startswith("one group"):
            is_named = result.worst_group("own_gap").group == 0 and result.sufficiency.low > 0
            return is_named or any(
                getattr(each, "flagged", False) for each in result.by_group[0].values()
            )
        return result.flagged

    faults = [
        "none",
        "none, weighted",
        "none, in clusters of 5",
        "one group's scores are noise",
        "one group's odds are off by 1",
    ]
    faults += [
        "all groups' odds are off by 0.25",
        "in a corner of 10%, scores are half noise",
        "in that corner, odds are off by 0.7",
    ]

    def share(n_groups, fault):
        is_sound = fault.startswith("none")
        runs = bench.size(50, quick=2) * (6 if is_sound else 1)
        flags = [trial(n_groups, fault, 1000 * n_groups + seed) for seed in range(runs)]
        return Figure(np.mean(flags), ".1%", at_most(0.05) if is_sound else None)

    for fault in faults:
        yield {"Fault": fault} | {f"{each} groups": share(each, fault) for each in (2, 20, 100)}


def table(n_rows, n_groups):
    rng = np.random.default_rng(0)
    scores, groups = rng.beta(2, 4, n_rows), rng.integers(n_groups, size=n_rows)
    chances = expit(logit(scores) + rng.normal(0, 0.3, n_groups)[groups])
    return (rng.random(n_rows) < chances).astype(np.int64), scores, groups


def against_fairlearn(bench):
    """100,000 rows in 200 groups. MetricFrame gets 100 resamples, and only some of our metrics."""
    peer = bench.peer("fairlearn.metrics")
    y, scores, groups = table(*bench.size((100_000, 200), quick=(10_000, 10)))
    X = np.random.default_rng(1).normal(size=(len(y), 10))
    audit = partial(wo.audit, y, scores, sensitive_features=groups)
    ours, with_slices = bench.seconds(audit, partial(audit, X=X), repeats=5)

    four = [accuracy_score, peer.selection_rate, peer.true_positive_rate, peer.false_positive_rate]
    for metrics in four[:1], four:
        _, theirs = bench.timed(
            peer.MetricFrame,
            metrics={each.__name__: each for each in metrics},
            y_true=y,
            y_pred=scores >= 0.5,
            sensitive_features=groups,
            n_boot=100,
            ci_quantiles=[0.025, 0.975],
            random_state=0,
        )
        yield {
            "Its metrics": len(metrics),
            "MetricFrame, s": Figure(theirs, ".0f"),
            "The whole audit, s": Figure(ours, ".3f"),
            "Times faster": Figure(theirs / ours, ",.0f", at_least(200)),
            "With slices in 10 features": Figure(theirs / with_slices, ",.0f", at_least(200)),
        }


def growth(bench):
    """With 100 rows to a group. The input is three 8-byte columns."""
    for n_rows in bench.size([10**5, 10**6, 10**7], quick=[10**5, 3 * 10**5]):
        y, scores, groups = table(n_rows, n_rows // 100)
        audit = partial(wo.audit, y, scores, sensitive_features=groups)
        (seconds,) = bench.seconds(audit, repeats=1 if n_rows > 10**6 else 3)
        memory = allocated(audit) / (24 * n_rows)
        yield {
            "Rows": n_rows,
            "Seconds": Figure(seconds),
            "Microseconds a row": Figure(1e6 * seconds / n_rows),
            "Peak memory over the input's": Figure(memory, ".1f", at_most(4)),
        }


PARTS = [gap_error, worst_group_coverage, false_flags, against_fairlearn, growth]
