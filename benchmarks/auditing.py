"""The audit where the truth is known, and its speed. Time it on an idle machine."""

import tracemalloc
from functools import partial

import miscalibration
import numpy as np
from scipy.special import expit, logit, ndtr
from tables import best_seconds, print_table, run

import worstoff as wo


def gap_error(options):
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

    def shown(means):
        return (
            *(f"{each:.4f}" for each in means[:3]),
            f"{means[3]:.0%}",
            f"{means[4]:.3f}",
            f"{means[5]:.0%}",
        )

    def rows():
        for is_uneven in False, True:
            for kind in miscalibration.kinds(np.random.default_rng(0), 10):
                everything.append(
                    np.mean([trial(kind, is_uneven, seed) for seed in range(options.runs)], axis=0)
                )
                yield f"{kind}{', uneven' * is_uneven}", *shown(everything[-1])
        yield "**all**", *shown(np.mean(everything, axis=0))

    print_table(
        ["Kind", "True gap", "Mean error", "Binned's", "Covered", "Width", "Rejected"], rows()
    )


def worst_group_coverage(options):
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
    print_table(
        ["Groups x rows", "They differ", "Error", "TPR", "Log loss", "AUC", "Equalised odds"],
        (
            (
                name,
                differ,
                *(
                    f"{each:.1%}"
                    for each in np.mean(
                        [trial(sizes, spread, seed) for seed in range(4 * options.runs)], axis=0
                    )
                ),
            )
            for name, sizes in shapes.items()
            for differ, spread in (("no", 0), ("yes", 0.3))
        ),
    )


def false_flags(options):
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
    counts = [2, 20, 100]

    def share(n_groups, fault):
        runs = options.runs * (6 if fault.startswith("none") else 1)
        flags = [trial(n_groups, fault, 1000 * n_groups + seed) for seed in range(runs)]
        return f"{np.mean(flags):.1%}"

    print_table(
        ["Fault", *(f"{each} groups" for each in counts)],
        ((fault, *(share(each, fault) for each in counts)) for fault in faults),
    )


def table(n_rows, n_groups):
    rng = np.random.default_rng(0)
    scores, groups = rng.beta(2, 4, n_rows), rng.integers(n_groups, size=n_rows)
    chances = expit(logit(scores) + rng.normal(0, 0.3, n_groups)[groups])
    return (rng.random(n_rows) < chances).astype(np.int64), scores, groups


def against_fairlearn(options):
    """100,000 rows in 200 groups. MetricFrame gets 100 resamples, and only some of our metrics."""
    from fairlearn.metrics import (
        MetricFrame,
        false_positive_rate,
        selection_rate,
        true_positive_rate,
    )
    from sklearn.metrics import accuracy_score

    y, scores, groups = table(100_000, 200)
    X = np.random.default_rng(1).normal(size=(len(y), 10))
    audit = partial(wo.audit, y, scores, sensitive_features=groups)
    ours = best_seconds([audit, partial(audit, X=X)], 5)

    def row(metrics):
        options = {"n_boot": 100, "ci_quantiles": [0.025, 0.975], "random_state": 0}
        frame = partial(
            MetricFrame,
            metrics={each.__name__: each for each in metrics},
            y_true=y,
            y_pred=scores >= 0.5,
            sensitive_features=groups,
            **options,
        )
        (theirs,) = best_seconds([frame], 1)
        return (
            len(metrics),
            f"{theirs:.0f}",
            *(f"{each:.3f} s, {theirs / each:,.0f} times" for each in ours),
        )

    four = [accuracy_score, selection_rate, true_positive_rate, false_positive_rate]
    print_table(
        ["Its metrics", "MetricFrame, s", "The whole audit", "With slices in 10 features"],
        map(row, [four[:1], four]),
    )


def growth(options):
    """With 100 rows to a group. The input is three 8-byte columns."""

    def row(n_rows):
        y, scores, groups = table(n_rows, n_rows // 100)
        audit = partial(wo.audit, y, scores, sensitive_features=groups)
        (seconds,) = best_seconds([audit], 1 if n_rows > 10**6 else 3)
        tracemalloc.start()
        audit()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return (
            f"{n_rows:,}",
            f"{seconds:.2f}",
            f"{1e6 * seconds / n_rows:.2f}",
            f"{peak / (24 * n_rows):.1f}",
        )

    print_table(
        ["Rows", "Seconds", "Microseconds a row", "Peak memory over the input's"],
        map(row, [10**5, 10**6, 10**7]),
    )


if __name__ == "__main__":
    run(
        __doc__,
        [gap_error, worst_group_coverage, false_flags, against_fairlearn, growth],
        runs={"type": int, "default": 50},
    )
