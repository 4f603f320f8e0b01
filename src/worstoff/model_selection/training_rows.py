"""The training rows of `worstoff fit`, hashed as its files have them, and kept out of `--test`."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from worstoff.data.columns import has_numeric_type
from worstoff.data.features import Feature, Kind, Schema
from worstoff.data.hashing import Hashes, row_hashes
from worstoff.data.overlap import Fingerprint, copied_share, hash_limit
from worstoff.errors import InputError, warn
from worstoff.model_selection.dataset import Dataset
from worstoff.model_selection.repeats import find_repeats, keys_of

MOST_COPIED, LEAST_COPIED = 0.1, 0.01
"""Shares of `--test`. More than the first is refused, and less than the second goes unsaid."""


def check_test_rows(
    training: Dataset, testing: Dataset, schema: Schema, has_repeats: bool
) -> list[str]:
    """Refuse a `--test` that is largely the training rows. Returns any lesser doubts."""
    _warn_of_shared_clusters(training.sample.clusters, testing.sample.clusters)
    limit = hash_limit(max(training.n_rows, testing.n_rows))
    hashes = (_hashes(each, schema, limit) for each in (training, testing))
    share = copied_share(next(hashes), next(hashes), has_repeats)
    told = f"About {share:.0%} of the rows of --test are also training rows"
    if share > MOST_COPIED:
        raise InputError(f"{told}. An audit needs new rows.")
    if share > LEAST_COPIED:
        return [f"{told}, so the audit flatters both models."]

    # Copies may have been numbered anew, or be other visits of the same people.
    trained, tested, texts = training.sample.features, testing.sample.features, testing.sample.texts
    both = pl.concat([trained, tested[trained.columns]], how="vertical_relaxed")
    if names := find_repeats(both, texts, training.n_rows + testing.n_rows):
        keys = keys_of(both[names])
        share = np.isin(keys[len(trained) :], keys[: len(trained)]).mean()
    told = f"About {share:.0%} of the rows of --test repeat training rows in most columns"
    # Where the training rows repeat among themselves, later rows may well repeat them too.
    if share > MOST_COPIED and not find_repeats(trained, texts, training.n_rows):
        raise InputError(f"{told}. An audit needs new rows.")
    return [f"{told}, so the audit may flatter both models."] if share > LEAST_COPIED else []


def _warn_of_shared_clusters(trained: pl.Series | None, tested: pl.Series | None) -> None:
    if trained is None or tested is None:
        return
    if shared := set(trained.cast(str)) & set(tested.cast(str)) - {None}:
        warn(
            f"At least {len(shared):,} values of {trained.name!r} are in both files, so the audit "
            f"may flatter both models."
        )


def fingerprint(
    training: Dataset, whole: Dataset, schema: Schema, has_repeats: bool
) -> Fingerprint:
    """It tells more than a fit's own, which knows nothing of the `whole` table or its repeats."""
    limit = hash_limit(whole.n_rows)
    trained = _hashes(training, schema, limit)
    every = trained if whole is training else _hashes(whole, schema, limit)
    return Fingerprint.of(trained, every, limit, has_repeats)


def _hashes(rows: Dataset, schema: Schema, limit: int) -> Hashes:
    return np.concatenate(rows.gather(partial(file_hashes, schema.features, limit)))


def file_hashes(features: Sequence[Feature], limit: int, rows: Dataset) -> Hashes:
    features = sorted(features, key=lambda each: each.name)
    is_boolean = str(rows.target.dtype).lower().startswith("bool")
    target: Kind = "number" if has_numeric_type(rows.target) and not is_boolean else "category"
    hashes = row_hashes(
        [rows.target, *(rows.features[each.name] for each in features)],
        [target, *(each.kind for each in features)],
    )
    return hashes[hashes <= limit]
