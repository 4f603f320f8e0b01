"""Whether the audit's intervals, flags, verdicts and limits hold, where the truth is known.

`cases` lists the kinds of table, `populations` draws rows from one, `truths` has its figures by
their `definitions`, `trials` holds one audit against them, and `scoring` counts the outcomes.
"""

from collections import defaultdict

import numpy as np
from joblib import Parallel, delayed

from benchmarks.figures import Figure, at_most
from benchmarks.validity.cases import Case, covering, ordinary
from benchmarks.validity.scoring import (
    SHARES_OF_ERROR,
    TARGETS,
    false_alarms,
    misses,
    most_alarms,
    simulate,
)

RUNS = {10: 60, 100: 60, 1_000: 60, 10_000: 30, 100_000: 12}
"""By the rows of a case. One that looks off target gets up to five times as many."""
FEWEST_TO_SHOW = 60


def hard_cases(bench):
    """Every interval, flag, verdict and limit, in cases in which any three traits meet."""
    yield from tables(_simulated(bench, covering(bench.size(3, quick=1))))


def ordinary_cases(bench):
    """The same on ordinary tables, where width and power matter most."""
    yield from tables(_simulated(bench, ordinary()[:: bench.size(1, quick=7)]))


def error_budget(bench):
    """False flags at a confidence of 50%, by the test that raised them."""
    runs = bench.size(400, quick=20)
    for case in Case(10_000, 2), Case(10_000, 6), Case(10_000, 200):
        raised = false_alarms(case, runs, confidence=0.5)
        for test, share in SHARES_OF_ERROR.items():
            target = at_most(most_alarms(test, runs, 0.5) / runs)
            yield {
                "Case": str(case),
                "Test": test,
                "Its share": Figure(share / 2, ".0%"),
                "Flagged": Figure(raised[test] / runs, ".1%", target),
            }


def _simulated(bench, cases):
    runs = [round(bench.size(1, quick=0.1) * RUNS[case.rows]) for case in cases]
    found = Parallel(-1)(map(delayed(simulate), cases, runs, [4 * each for each in runs]))
    return dict(zip(cases, found, strict=True))


def tables(by_case):
    def gathered(kind, family):
        """By family of figures, the outcomes in each case."""
        found = defaultdict(list)
        for outcomes in by_case.values():
            for (own, figure), each in outcomes.items():
                if own == kind:
                    found[family(figure)].append(each)
        return dict(sorted(found.items()))

    def pooled(lists, form=".1%"):
        return Figure(np.mean(np.concatenate(lists)), form)

    def missed(kind, lists):
        count = sum(bool(misses({(kind, None): each})) for each in lists)
        return Figure(count, ".0f", at_most(0))

    def extreme(pick, lists):
        shares = [np.mean(each) for each in lists if len(each) >= FEWEST_TO_SHOW]
        return Figure(pick(shares), ".0%") if shares else ""

    bounded, widths = (gathered(kind, _family) for kind in ("bounded", "width"))
    for name, lists in gathered("covers", _family).items():
        yield {
            "Interval": name,
            "Checks": len(lists),
            "Covered": pooled(lists),
            "Lowest": extreme(min, lists),
            "Missed": missed("covers", lists),
            "Has bounds": pooled(bounded[name], ".0%") if name in bounded else "",
            "Width over the textbook's": (
                Figure(np.median(np.concatenate(widths[name]))) if name in widths else ""
            ),
        }
    for kind, (bad, share) in TARGETS.items():
        for name, lists in gathered(kind, _kind_of_figure).items() if kind != "covers" else ():
            yield {
                "Outcome": kind if name == "any" else f"{kind}: {name}",
                "Checks": len(lists),
                "Allowed": f"at most {share:.0%}" if bad else f"at least {1 - share:.0%}",
                "Seen": pooled(lists, ".2%"),
                "Worst": extreme(max if bad else min, lists),
                "Missed": missed(kind, lists),
            }
    for name, lists in gathered("finds", _kind_of_figure).items():
        shares = [np.mean(each) for each in lists]
        yield {"Finds": name, "Checks": len(lists), "Power": Figure(np.mean(shares), ".1%")}
    for case, outcomes in by_case.items():
        for (kind, figure), share in misses(outcomes).items():
            yield {
                "Case": str(case),
                "Missed": f"{kind}: {figure}",
                "Bad runs": Figure(share, ".0%"),
            }


_METRICS = {
    "rate": ["error", "true_positive_rate", "false_positive_rate", "precision", "selection_rate"],
    "loss for classes": ["log_loss", "brier_score", "cost"],
    "loss for a quantity": ["squared_error", "absolute_error", "bias"],
    "metric of your own": ["accuracy", "mae"],
    "AUC": ["auc"],
    "calibration error": ["calibration_error"],
    "sufficiency gap": ["own_gap"],
}
_FAMILIES = {metric: family for family, metrics in _METRICS.items() for metric in metrics}


def _family(figure):
    subject, _, scope = figure.partition(", ")
    if subject.startswith("change") or subject == "tail":
        return _kind_of_figure(figure)
    if subject not in _FAMILIES:
        return "parity" if "_" in subject else figure
    scope = "one group" if scope.endswith("est group") else scope.replace("cell", "group")
    return f"{_FAMILIES[subject]}, {scope}"


def _kind_of_figure(figure):
    subject, _, scope = figure.partition(", ")
    opening = "change in " * subject.startswith("change")
    if not scope or subject.endswith(("risk", "tail")):
        return subject
    return opening + ("the mean" if scope == "overall" else "the worst group")


PARTS = [hard_cases, ordinary_cases, error_budget]
