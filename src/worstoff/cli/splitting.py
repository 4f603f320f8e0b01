"""How `fit` and `compare` divide the rows, so that those held out are as new as later ones."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from worstoff.arrays import Flags, Floats
from worstoff.cli.repeats import Division, keep_repeats_together
from worstoff.cli.rows import Rows
from worstoff.data.labels import read_labels
from worstoff.data.times import IN_ORDER, is_event_time, local_share, orderliness, read_times
from worstoff.errors import InputError, listed

MOST_TIED = 0.6
"""A column in which more of the rows than this share one time cannot divide them."""


def divide(
    rows: Rows, texts: list[str], is_regression: bool, split: str, independent: bool
) -> Division:
    """`split` and `independent` are the options `--split` and `--independent-rows`."""
    if split == "random" and rows.sample.times is not None:
        raise InputError("--split random and --split-time contradict each other. Choose one.")
    rows, repeating, notes, cautions = keep_repeats_together(rows, texts, independent)
    if split == "auto" and rows.sample.times is None:
        name, note = _time_feature(rows.sample, is_regression)
        notes += filter(None, [note])
        rows = rows if name is None else rows.map(partial(_timed, name))
    return Division(rows, repeating, notes, cautions)


def told_of_split(whole: Rows, training: Rows, testing: Rows) -> str:
    """How the rows of the audit were chosen."""
    times = testing.sample.times
    if times is None:
        return "The rows of the audit were held out at random."
    start = str(times.min()).removesuffix(" 00:00:00").removesuffix(".0")
    told = f"The latest rows by {times.name!r} were held out for the audit, from {start} on."
    if left_out := whole.n_rows - training.n_rows - testing.n_rows:
        told += f" To keep each cluster on one side as well, {left_out:,} rows were left out."
    return told + (" Rows with no time were trained on." * whole.sample.times_are_missing)


def _timed(name: str, rows: Rows) -> Rows:
    return replace(rows, times=_as_times(rows.features[name]))


def _as_times(column: pl.Series) -> pl.Series:
    """Text such as 2024-01 or 2024-01-31 is a category to the model, and a time all the same."""
    if column.dtype != pl.String:
        return column
    return (column + "-01").str.head(10).str.to_date("%Y-%m-%d", strict=False)


def _time_feature(rows: Rows, is_regression: bool) -> tuple[str | None, str | None]:
    """The feature to split by, if there is one, and why or why not."""
    found: dict[str, Floats] = {}
    dates = []
    for column in rows.features:
        if column.dtype == pl.String and _as_times(column.drop_nulls().head(20)).has_nulls():
            continue
        times = _as_times(column)
        if not times.count():
            continue
        is_date = times.dtype in (pl.Date, pl.Datetime)
        # A few numbers, such as three years, are likelier to be kinds of row than their times.
        is_count = times.dtype.is_numeric() and is_event_time(times.name, False)
        if is_event_time(times.name, is_date) and (is_date or (is_count and times.n_unique() > 20)):
            dates += [times.name] * is_date
            commonest = times.to_physical().unique_counts().to_numpy().max()
            if commonest <= MOST_TIED * len(times):
                found[times.name] = read_times(times)

    order = {name: orderliness(times, name in dates) for name, times in found.items()}
    remedy = "Pass --split-time to name another column, or --split random if it is no event's time."
    if order and order[name := max(order, key=order.__getitem__)] >= IN_ORDER:
        return name, f"The rows are in order of {name!r}, so they are split by time. {remedy}"
    if found.keys() & dates:
        one, target = _one_of_each_cluster(rows), _as_numbers(rows.target, is_regression)
        local = {
            name: local_share(found[name][one], target[one]) for name in dates if name in found
        }
        if local[name := max(local, key=local.__getitem__)]:
            reason = f"Rows that are close in {name!r} have like targets"
            return name, f"{reason}, so they are split by time. {remedy}"
    hint = (
        f"The split ignores the dates in {listed(dates)}. To judge later rows, pass --split-time."
    )
    return None, hint if dates else None


def _one_of_each_cluster(rows: Rows) -> Flags | slice:
    """One person's rows are alike for other reasons than their time."""
    if rows.clusters is None:
        return slice(None)
    drawn = np.argsort(pl.int_range(len(rows.clusters), eager=True).hash().to_numpy())
    clusters, is_kept = rows.clusters[drawn], np.empty(len(drawn), bool)
    is_kept[drawn] = (clusters.is_first_distinct() | clusters.is_null()).to_numpy()
    return is_kept


def _as_numbers(target: pl.Series, is_regression: bool) -> Floats:
    """Ranks, or a column for each of the commonest classes."""
    if is_regression:
        return target.rank().to_numpy().astype(np.float64)[:, None]
    labels = read_labels(target)
    return (labels.codes[:, None] == np.argsort(-labels.counts)[:5]).astype(np.float64)
