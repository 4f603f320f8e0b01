"""Many trials of one case, and whether their outcomes meet the targets."""

import warnings
import zlib
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from benchmarks.validity.populations import draw
from benchmarks.validity.trials import Trial, audit_of
from benchmarks.validity.truths import Truth

RUNS_WITH_WIDTHS = 3
SUSPICIOUS, CONCLUSIVE = 0.05, 0.001
"""Chances of doing so badly while on target: enough for a second look, and for a miss."""


class Target(NamedTuple):
    """The outcome `bad` may come up in at most this `share` of the runs."""

    bad: bool
    share: float


TARGETS = {
    "covers": Target(False, 0.07),
    "false flag": Target(True, 0.05),
    "false group flag": Target(True, 0.02),
    "false verdict": Target(True, 0.05),
    "passes where raw fails": Target(True, 0),
    "passes against own interval": Target(True, 0),
    "passes at half the truth": Target(True, 0.05),
    "passes with room": Target(False, 0.1),
}
SHARES_OF_ERROR = {"groups": 0.4, "sufficiency": 0.3, "slices": 0.3, "any": 1}
"""Of one less the confidence, as the manual promises."""


def simulate(case, runs, more_runs=0):
    """Outcomes by kind of check and figure. If any looks off target, more runs are added."""
    truth, outcomes = Truth(case), defaultdict(list)
    rng = np.random.default_rng(zlib.crc32(repr(case).encode()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Undefined figures are part of the test.
        for run in range(runs + more_runs):
            if run and run % runs == 0 and not misses(outcomes, SUSPICIOUS):
                break
            for kind, figure, outcome in Trial(truth, rng, run < RUNS_WITH_WIDTHS).records:
                outcomes[kind, figure].append(outcome)
    return dict(outcomes)


def false_alarms(case, runs, confidence):
    """For each of the audit's three tests, and for any, the runs in which it raised a flag.

    At a low confidence a wrong split of the error budget shows in few runs.
    """
    truth, rng, raised = Truth(case), np.random.default_rng(0), Counter()
    for _ in range(runs):
        rows = draw(truth.whole, case, rng)
        result = audit_of(rows, truth, rng, confidence=confidence)
        raised["groups"] += any(each.flagged.any() for each in result.measurements.model.values())
        raised["sufficiency"] += result.worst_group("own_gap").stands_out
        raised["slices"] += bool(result.slices)
        raised["any"] += result.flagged
    return raised


def most_alarms(test, runs, confidence):
    """What a test that just keeps to its share would hardly ever exceed."""
    return int(binom.isf(CONCLUSIVE, runs, SHARES_OF_ERROR[test] * (1 - confidence)))


def chance_on_target(kind, outcomes):
    """Of at least so many bad outcomes, were the target just met."""
    bad, share = TARGETS[kind]
    return binom.sf(outcomes.count(bad) - 1, len(outcomes), share)


def misses(outcomes, level=CONCLUSIVE):
    """The share of bad outcomes, for each check that is off target by more than its noise."""
    return {
        (kind, figure): each.count(TARGETS[kind].bad) / len(each)
        for (kind, figure), each in outcomes.items()
        if kind in TARGETS and chance_on_target(kind, each) < level
    }
