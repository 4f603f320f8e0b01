"""The impact audit: its speed, its intervals, and its ranges where groups are only inferred."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

import worstoff as wo
from benchmarks.figures import Figure, at_least, at_most
from benchmarks.proxies import SHARPNESS, with_surnames

FEWEST_IN_A_GROUP, FOLDS = 1000, 5
PROXIES = [
    # The table, its decision, the favourable one, the group, and what that is guessed from.
    ("hmda_maryland", "decision", "approved", "race", ["tract", "county"]),
    ("acs_income", "income", ">50K", "race", ["puma", "state"]),
    ("acs_income", "income", ">50K", "sex", ["puma", "industry"]),
    ("acs_coverage", "public_coverage", 1, "race", ["ANC", "CIT"]),
    ("adult", "income", ">50K", "race", ["native_country"]),
    ("adult", "income", ">50K", "sex", ["occupation", "relationship"]),
]


def speed(bench):
    """An impact audit, beside a pandas group-by of the same rates."""
    rng, n_rows = np.random.default_rng(0), bench.size(1_000_000, quick=50_000)
    scores = pd.Series(rng.random(n_rows))
    codes = {"race": rng.integers(5, size=n_rows), "sex": rng.integers(2, size=n_rows)}
    numbers = pd.DataFrame(
        codes | {"tract": rng.integers(10_000, size=n_rows), "decision": 1 * (scores > 0.3)}
    )
    kinds = {
        "Integers": numbers,
        "Text": numbers.astype(str),
        "Categories": numbers.astype(str).astype("category"),
    }
    for (kind, table), columns in product(kinds.items(), (["race"], ["race", "sex"], ["tract"])):
        favorable = 1 if kind == "Integers" else "1"

        def grouped(table=table, columns=columns, favorable=favorable):
            approved, tables = table.decision == favorable, [[each] for each in columns]
            tables += [columns] * (len(columns) > 1)
            return [approved.groupby([table[each] for each in by]).mean() for by in tables]

        def audited(scores=None, table=table, columns=columns, favorable=favorable):
            options = {"sensitive_features": table[columns], "favorable_label": favorable}
            return wo.audit(None, scores, y_pred=table.decision, **options).impact

        theirs, ours, scored = bench.seconds(
            grouped, audited, lambda job=audited: job(scores), repeats=7
        )
        yield {
            "Columns": kind,
            "Groups": " and ".join(columns) + " (10,000)" * (columns == ["tract"]),
            "pandas, ms": Figure(1000 * theirs, ".0f"),
            "Ours over it": Figure(ours / theirs, ".1f", at_most(5)),
            "With a score too": Figure(scored / theirs, ".1f"),
        }


def intervals(bench):
    """How often the lowest ratio's interval holds the truth, and equal groups are flagged."""
    cases = {
        "2 groups of 500": ([500, 500], 0.5, None),
        "20 groups of 50": ([50] * 20, 0.5, None),
        "5,000, 200 and 8 rows": ([5000, 200, 8], 0.5, None),
        "A rate of 2%": ([3000, 1000, 300], 0.02, None),
        "A rate of 98%": ([3000, 1000, 300], 0.98, None),
        "Heavy weights": ([1000, 300, 100], 0.5, "weights"),
        "Refusals undersampled": ([1000, 300, 100], 0.2, "thinned"),
        "Clusters of 10": ([1000, 300, 100], 0.5, "clusters"),
        "With a control": ([1000, 300, 100], 0.5, "controls"),
    }
    rng, n_runs = np.random.default_rng(0), bench.size(2000, quick=10)
    for name, case in cases.items():
        equal, apart = ([_trial(*case, truth, rng) for _ in range(n_runs)] for truth in (1, 0.7))
        yield {
            "Case": name,
            "Covered, ratio 1": Figure(np.mean(equal, axis=0)[0], ".1%", at_least(0.93)),
            "Covered, ratio 0.7": Figure(np.mean(apart, axis=0)[0], ".1%", at_least(0.93)),
            "False flags": Figure(np.mean(equal, axis=0)[1], ".1%", at_most(0.05)),
            "Flags at 0.7": Figure(np.mean(apart, axis=0)[1], ".0%"),
        }


def _trial(sizes, rate, kind, truth, rng):
    """The second group's rate is `truth` times the others'."""
    groups, options, metric = np.repeat(np.arange(len(sizes)), sizes), {}, "impact_ratio"
    chances, draws = rate * np.where(groups == 1, truth, 1), rng.random(len(groups))
    if kind == "weights":
        options["sample_weight"] = rng.lognormal(0, 1.5, len(groups))
    elif kind == "thinned":
        chances = chances / (chances + (1 - chances) / 10)
        options["sample_weight"] = np.where(draws < chances, 1, 10)
    elif kind == "clusters":
        options["clusters"] = np.arange(len(groups)) // 10
        shared = rng.random(len(groups) // 10)[options["clusters"]]
        draws = np.where(rng.random(len(groups)) < 0.7, shared, draws)
    elif kind == "controls":
        options["controls"] = np.exp(logs := rng.normal(size=len(groups)) - 0.7 * (groups == 1))
        chances, metric = chances / rate * expit(1.5 * logs - 1), "adjusted_impact_ratio"
        options["reference_group"] = 0
    found = wo.audit(
        None, y_pred=draws < chances, sensitive_features=groups, favorable_label=True, **options
    )
    worst = found.worst_group(metric)
    return worst.low <= truth <= worst.high, worst.stands_out


def maryland(bench):
    """The table's own proxy, against white applicants. The truth is where race is given."""
    table = pd.read_parquet(bench.data / "hmda_maryland.parquet")
    options = {"y_pred": table.decision, "favorable_label": "approved", "reference_group": "white"}
    rates = (table.decision == "approved").groupby(table.race).mean()
    draws, shares = np.random.default_rng(0).random(len(table)), table.filter(regex="^p_")
    found = {
        known: wo.audit(
            None,
            group_probabilities=shares,
            sensitive_features=table.race.where(draws < known),
            **options,
        ).by_group
        for known in (0, 0.02, 0.1)
    }
    for race in rates.index.drop("white"):
        truth = rates[race] / rates["white"]
        ratios = {known: each[f"p_{race}"]["impact_ratio"] for known, each in found.items()}
        yield {
            "Group": race,
            "True ratio": Figure(truth),
            "Weighted": Figure(ratios[0].weighted),
            "Regression": Figure(ratios[0].regression),
            **{f"Range, {known:.0%} known": _range(each, truth) for known, each in ratios.items()},
        }


def _range(found, truth):
    return f"{found.low:.2f} to {found.high:.2f}" + " (missed)" * (
        not found.low <= truth <= found.high
    )


def ranges(bench):
    """Other proxies, on samples of 10,000 rows, for each group against the largest."""
    everything, rng = [], np.random.default_rng(0)
    for name, decision, favorable, group, sources in PROXIES:
        table = pd.read_parquet(bench.data / f"{name}.parquet").dropna(subset=group)
        sizes = table[group].map(table[group].value_counts())
        codes = pd.factorize(table[group].where(sizes >= FEWEST_IN_A_GROUP, "the rest"))[0]
        favored = (table[decision] == favorable).to_numpy()
        proxies = {each: _shares_by(table[each], codes, rng) for each in sources}
        proxies[f"{sources[0]} and surname"] = with_surnames(
            proxies[sources[0]], codes, SHARPNESS, rng
        )
        for source, shares in proxies.items():
            runs = [
                row
                for _ in range(bench.size(40, quick=2))
                for row in _sampled(shares, codes, favored, rng)
            ]
            everything += runs
            yield _summary(f"{name}: {group}", source, runs)
    yield _summary("All", "", everything)


def _shares_by(column, codes, rng):
    """The groups' shares among the other folds' rows with the same value."""
    values = pd.factorize(column, use_na_sentinel=False)[0]
    folds = rng.integers(FOLDS, size=len(codes))
    counts = np.zeros((FOLDS, values.max() + 1, codes.max() + 1))
    np.add.at(counts, (folds, values, codes), 1)
    others = (counts.sum(axis=0) - counts)[folds, values] + np.bincount(codes) / len(codes)
    return others / others.sum(axis=1, keepdims=True)


def _sampled(shares, codes, favored, rng):
    """The truth is that of the whole table. A false pass is a range that lies wholly above it."""
    rates, largest = np.bincount(codes, favored) / np.bincount(codes), np.bincount(codes).argmax()
    rows, names = rng.integers(len(codes), size=10_000), np.arange(len(rates)).astype(str)
    options = {"y_pred": favored[rows], "favorable_label": True, "reference_group": str(largest)}
    given = pd.DataFrame(shares[rows], columns=names)
    some = pd.Series(names[codes[rows]]).where(np.arange(len(rows)) < 1000)
    alone, helped = (
        wo.audit(None, group_probabilities=given, sensitive_features=known, **options).by_group
        for known in (None, some)
    )
    for at in np.delete(np.arange(len(rates)), largest):
        truth, bare, known = (
            rates[at] / rates[largest],
            *(each[names[at]]["impact_ratio"] for each in (alone, helped)),
        )
        yield (
            abs(bare.weighted - truth),
            bare.low <= truth <= bare.high,
            bare.low > truth,
            bare.high - bare.low,
            known.low <= truth <= known.high,
            known.high - known.low,
        )


def _summary(table, source, runs):
    error, held, above, _, held_if_known, _ = np.mean(runs, axis=0)
    widths = np.median(runs, axis=0)
    return {
        "Table and group": table,
        "Proxy": source,
        "Weighted figure's error": Figure(error),
        "Range holds": Figure(held, ".0%"),
        "Too high": Figure(above, ".0%"),
        "Width": Figure(widths[3]),
        "Holds, 10% known": Figure(held_if_known, ".0%"),
        "Its width": Figure(widths[5]),
    }


PARTS = [speed, intervals, maryland, ranges]
