"""Monitoring: its false alarms beside those of repeated tests, its power, and its speed."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri

import worstoff as wo
from benchmarks.figures import Figure, at_least, at_most
from worstoff.audits.metrics.definitions import metrics_for
from worstoff.audits.monitoring.budget import AlarmBudget
from worstoff.audits.monitoring.log import Log
from worstoff.audits.monitoring.metrics import decision_watch, outcome_watches
from worstoff.data.outcomes import Outcomes, Truth
from worstoff.data.periods import read_periods
from worstoff.data.sample import read_sample

PERIODS, GROUPS, ROWS, RISE = 24, 20, 300, 0.1


def sound_log(
    rng,
    sizes=ROWS // 3,
    periods=PERIODS,
    intercept=-0.5,
    people=None,
    persistence=0.0,
    n_features=3,
):
    """The arguments of `monitor`, for groups that differ from each other and never change.

    `sizes` are the rows by period and group. `people` gives each row's person, from its place in
    its period and group and from that period. A person's rows are alike, and with `persistence`
    they are the more alike the nearer they are in time.
    """
    sizes = np.broadcast_to(sizes, (periods, GROUPS)).ravel()
    cell = np.repeat(np.arange(len(sizes)), sizes)
    period, group = np.divmod(cell, GROUPS)
    draws, clusters = rng.normal(size=(n_features + 1, len(cell))), None
    if people:
        place = np.arange(len(cell)) - (np.cumsum(sizes) - sizes)[cell]
        clusters = np.unique(people(place, period) * GROUPS + group, return_inverse=True)[1]
        own = rng.normal(size=(periods if persistence else 1, len(draws), clusters.max() + 1))
        for at in range(1, len(own)):
            own[at] = persistence * own[at - 1] + (1 - persistence**2) ** 0.5 * own[at]
        draws = 0.95 * own[period % len(own), :, clusters].T + (1 - 0.95**2) ** 0.5 * draws
    X = pd.DataFrame(draws[1:].T + np.linspace(-0.5, 0.5, GROUPS)[group, None]).add_prefix("x")
    score = expit(intercept + 1.5 * X["x0"].to_numpy())
    X["x1"], X["x2"] = np.exp(X["x1"]), pd.Categorical(np.digitize(X["x2"], [-1, 0, 2]))
    return {
        "y_true": (ndtr(draws[0]) < score) * 1.0,
        "y_score": score,
        "y_pred": (score >= expit(intercept + 0.5)) * 1.0,
        "sensitive_features": group,
        "periods": period + 1,
        "clusters": clusters,
        "X": X,
    }


def changing_volumes(rng):
    """Each group grows or shrinks at its own pace, and some are absent for a while."""
    trend = np.exp(np.outer(np.linspace(-1, 1, PERIODS), np.linspace(-2, 2, GROUPS)))
    sizes = rng.poisson(50 * trend * rng.lognormal(0, 0.7, (PERIODS, 1)))
    return sound_log(rng, sizes * (rng.random(sizes.shape) > 0.1))


def heavy_weights(rng):
    log = sound_log(rng)
    return log | {"sample_weight": rng.lognormal(0, 1.5, len(log["periods"]))}


def sampled_by_outcome(rng):
    """From period 13 on, a fifth of the positive rows are kept, at five times the weight."""
    log = sound_log(rng, intercept=-2)
    weights = np.where((log["y_true"] == 1) & (log["periods"] > 12), 5, 1)
    return log | {"sample_weight": weights * (rng.random(len(weights)) < 1 / weights)}


def late_outcomes(rng, approved_only=False):
    """A positive outcome is known at once. Others take from none to six periods."""
    log = sound_log(rng)
    delays = rng.integers(0, 7, len(log["periods"])) * (log["y_true"] == 0)
    is_known = (log["periods"] + delays <= PERIODS) & ~(approved_only & (log["y_pred"] == 1))
    return log | {"y_true": np.where(is_known, log["y_true"], np.nan)}


def heavy_tails(rng):
    log = sound_log(rng)
    predicted = log["X"]["x0"].to_numpy()
    noise = rng.standard_t(1.5, len(predicted)) * (1 + log["sensitive_features"] / GROUPS)
    return log | {"y_true": predicted + noise, "y_pred": predicted, "y_score": None}


SOUND = {
    "300 rows a group and period": partial(sound_log, sizes=ROWS),
    "Groups of 1 to 10 rows": lambda rng: sound_log(rng, np.arange(GROUPS) // 2 + 1),
    "Rare outcomes, 1%": partial(sound_log, intercept=-5.7),
    "Changing volumes and mix": changing_volumes,
    "Log-normal weights": heavy_weights,
    "Weights that follow the outcome": sampled_by_outcome,
    "Clusters of 10 rows": partial(sound_log, people=lambda at, period: period * ROWS + at // 10),
    "People who stay 6 periods": partial(
        sound_log, people=lambda at, period: (period + at) // 6 * ROWS + at
    ),
    "The same people, slowly changing": partial(
        sound_log, people=lambda at, _: at, persistence=0.9
    ),
    "One person has a third of a group's rows, for 4 periods": partial(
        sound_log,
        people=lambda at, period: np.where(at < 33, period // 4 * ROWS, period * ROWS + at),
    ),
    "Late outcomes": late_outcomes,
    "Late outcomes, only for approved rows": partial(late_outcomes, approved_only=True),
    "Regression, errors of infinite variance": heavy_tails,
}


def ordinary_alarms(log):
    """Of two-sided z-tests at 5%, of each group and period against the group's earlier periods.

    Whether any is significant, and whether any is after Bonferroni's correction within its period.
    """
    y, decided = log["y_true"], log["y_pred"]
    table = pd.DataFrame({"decision": decided, "error": np.abs(y - decided)})
    cells = table.groupby([log["periods"], log["sensitive_features"]])
    sums, rows = cells.sum().unstack(fill_value=0), cells.count().unstack(fill_value=0)
    squares = np.square(table).groupby([log["periods"], log["sensitive_features"]]).sum()
    level = sums.cumsum() / rows.cumsum()
    variance = squares.unstack(fill_value=0).cumsum() / rows.cumsum() - level**2
    earlier = rows.cumsum().shift()
    gaps = sums / rows - sums.cumsum().shift() / earlier
    z = np.nanmax((gaps.abs() / (variance * (1 / rows + 1 / earlier)) ** 0.5).to_numpy())
    return z > -ndtri(0.025), z > -ndtri(0.025 / sums.shape[1])


def share(outcomes, target=None):
    rate = np.mean(outcomes)
    return Figure(rate, ".1%", target, (rate * (1 - rate) / len(outcomes)) ** 0.5)


def false_alarms(bench):
    """How often a log in which nothing changes raises any alarm."""

    def run(log):
        return bool(wo.monitor(**log).alarms), *ordinary_alarms(log)

    for seed, (name, draw) in enumerate(SOUND.items()):
        rng = np.random.default_rng(seed)
        runs = [run(draw(rng)) for _ in range(bench.size(200 if seed else 800, quick=3))]
        ours, plain, corrected = np.transpose(runs)
        yield {
            "Log": name,
            "Runs": len(runs),
            "Repeated tests": Figure(plain.mean(), ".0%"),
            "Corrected within each period": Figure(corrected.mean(), ".0%"),
            "worstoff": share(ours, at_most(0.05)),
        }


def found_rises(rng, base, start, spread):
    """Whether the rises are found in time, when group 0's decision and error rates leave `base`.

    The other groups' rates lie within `spread` of a centre, which is within half that of `base`.
    No metric's alarms depend on what else is watched, so only these two are.
    """
    n_periods, moved = start + 2, []
    for _ in range(2):
        levels = base + spread * (rng.uniform(-1, 1, GROUPS) + rng.uniform(-0.5, 0.5))
        rates = np.tile(np.append(base, levels[1:].clip(0.02, 0.98)), (n_periods, 1))
        rates[start - 1 :, 0] += RISE
        moved.append((rng.random((*rates.shape, ROWS), np.float32) < rates[..., None]).ravel())
    (decided, wrong), log = moved, even_log(n_periods)
    log = replace(log, outcomes=Outcomes((decided ^ wrong).view(np.int8), decided.view(np.int8), 1))
    metrics = metrics_for(Truth(decided, log.groups, 1), None)
    return [
        any(
            each.group == 0 and each.period >= start for each in watch.alarms(AlarmBudget(0.05, 24))
        )
        for watch in (next(outcome_watches(log, metrics)), decision_watch(log, metrics))
    ]


@cache
def even_log(n_periods):
    period, group = np.divmod(np.arange(n_periods * GROUPS * ROWS) // ROWS, GROUPS)
    sample, _ = read_sample(len(group), sensitive_features=group)
    return Log(sample, read_periods(period + 1), None, group >= 0, [False, True], None, None)


def oracle_power(base, start):
    """Of one z-test for each group, in the right period, metric and direction, at 5% in all."""
    before, after = ROWS * (start - 1), ROWS * 3
    level = base + RISE * after / (before + after)
    null = (level * (1 - level) * (1 / before + 1 / after)) ** 0.5
    true = (base * (1 - base) / before + (base + RISE) * (1 - base - RISE) / after) ** 0.5
    return ndtr((RISE + ndtri(0.05 / GROUPS) * null) / true)


def power(bench):
    """How often a rise of 10 points, in one group of 300 rows a period, is found in 3 periods."""
    rng = np.random.default_rng(0)
    for base in bench.size([0.1, 0.2, 0.3, 0.5], quick=[0.2]):
        for start in bench.size([2, 3, 4, 5, 7, 13, 22, 60], quick=[7]):
            runs = range(bench.size(2000 if base == 0.5 and start <= PERIODS else 300, quick=5))
            row = {"From": f"{base:.0%}", "In period": start, "Runs": len(runs)}
            row["Oracle"] = Figure(oracle_power(base, start), ".0%")
            for spread, groups in (0, "alike"), (0.15, "apart"):
                rates = np.mean([found_rises(rng, base, start, spread) for _ in runs], axis=0)
                for name, rate in zip(["Errors", "Decisions"], rates, strict=True):
                    row[f"{name}, groups {groups}"] = Figure(rate, ".1%", at_least(0.9))
            yield row


def speed(bench):
    """Seconds for 24 periods and 20 groups, with outcomes, scores, impact and 10 features."""
    rng, small = np.random.default_rng(0), bench.size(200, quick=20)
    for name, people, more in (
        ("Plain", None, {}),
        ("With limits", None, {"limits": ["impact_ratio>=0.8", "error<=0.4"]}),
        ("Clusters of 10 rows", lambda at, period: period * 10 * small + at // 10, {}),
    ):
        logs = [sound_log(rng, each, people=people, n_features=10) for each in (small, 10 * small)]
        jobs = (partial(wo.monitor, **each, favorable_label=1, **more) for each in logs)
        few, many = bench.seconds(*jobs)
        yield {
            "Log": name,
            f"{len(logs[0]['X']):,} rows": Figure(few),
            f"{len(logs[1]['X']):,} rows": Figure(many),
            "Ratio": Figure(many / few, ".1f", at_most(12)),
        }


PARTS = [false_alarms, power, speed]
