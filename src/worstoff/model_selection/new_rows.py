"""Whether the rows of an audit are new to the model, as far as its fingerprint tells."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from sklearn.frozen import FrozenEstimator

from worstoff.data.columns import (
    as_numbers,
    factorize,
    is_frame,
    is_present,
    is_vector,
    require_columns,
)
from worstoff.data.features import Encoded, Feature
from worstoff.data.hashing import Hashes, scrambled, table_hashes
from worstoff.data.overlap import NO_LIMIT, Fingerprint, hash_limit, twin_share
from worstoff.data.repeats import rows_to_search
from worstoff.errors import InputError, phrased, silenced
from worstoff.model_selection.dataset import Dataset
from worstoff.model_selection.repeats import keys_of
from worstoff.model_selection.training_rows import file_hashes
from worstoff.models.base import TableEstimator
from worstoff.models.fingerprints import foreign_table
from worstoff.models.refitting import split_pipeline
from worstoff.models.wrapper import Wrapper
from worstoff.storage.disclosure import contents

MOST_NEAR_MISSES = 0.2
"""A share of the distinct rows."""
_UNSURE = "The model cannot tell whether it was trained on these rows. They must be new."
_SEEN = "The table holds training rows of this model, on which it looks better than it is."
_BASELINE_UNSURE = (
    "The baseline cannot tell whether it was trained on these rows. They must be new."
)
_BASELINE_SEEN = (
    "The table holds training rows of the baseline, on which it looks better than it is. No "
    "comparison with it says which model does better on new rows."
)


def as_model_takes(model: Any, steps: Sequence[Any], rows: Dataset) -> tuple[Any, Dataset]:
    """The rows after the `steps`, and the model that takes them, with any group columns apart."""
    columns = rows.sample.features.columns
    embedded = {name for part in contents(steps) for name in getattr(part, "column_names", ())}
    rows = rows.map(partial(replace, texts=[name for name in columns if name in embedded]))
    for step in steps:
        rows = rows.map(partial(Dataset.transformed, transformer=step))
    if in_table := getattr(model, "group_columns_", None):
        # The model inside, and its baseline, take X without the groups.
        model, (inputs, own) = copy.copy(model), in_table.split(rows.X)
        model.group_columns_, groups = None, own if rows.groups is None else rows.groups
        rows = replace(rows, inputs=inputs, own_groups=own, groups=groups)
    return model, rows


def check_baseline_rows(baseline: Any, rows: Dataset) -> tuple[list[str], list[str]]:
    """Notes and cautions. Limits are on the model's own figures, so none is refused."""
    rows = _with_outcomes(rows)
    if not rows.n_rows:
        return [], []
    steps, baseline = split_pipeline(baseline, "baseline")
    baseline, rows = as_model_takes(baseline, steps, rows)
    found = _has_training_rows(baseline, bool(steps), rows)
    return [_BASELINE_UNSURE] * (found is None), [_BASELINE_SEEN] * bool(found)


def check_rows_are_new(
    model: Any, steps: Sequence[Any], rows: Dataset, has_limits: bool, is_allowed: bool
) -> tuple[list[str], list[str]]:
    """The audit's notes and cautions. The `steps` have transformed the rows already."""
    if rows.sample.target is None:  # Decisions alone are what they are, on any rows.
        return [], []
    found = _has_training_rows(model, bool(steps), rows.map(_with_outcomes))
    if not found:
        return [_UNSURE] * (found is None), []
    if has_limits:
        raise InputError(
            f"{_SEEN} A {phrased('limit', '--limit')} can be checked only on new rows."
        )
    if not is_allowed:
        raise InputError(f"{_SEEN} Give it new rows, or pass --allow-training-rows to look anyway.")
    return [], [f"{_SEEN} No figure here says how it does on new rows."]


def _has_training_rows(model: Any, is_transformed: bool, rows: Dataset) -> bool | None:
    """None says that it cannot tell. A wrapper with no fingerprint asks the model inside."""
    known, inner = _fingerprint(model), getattr(model, "estimator_", None)
    answers = [_recognises(model, known, is_transformed, rows)] if known else []
    # Only a frozen model can have been fitted to other rows than its wrapper was.
    is_frozen = any(isinstance(each, FrozenEstimator) for each in contents(inner))
    if (is_frozen or not known) and any(map(_fingerprint, contents(inner))):
        steps, inner = split_pipeline(inner)
        for step in steps:
            rows = rows.map(partial(Dataset.transformed, transformer=step))
        answers.append(_has_training_rows(inner, is_transformed or bool(steps), rows))
    elif is_frozen or not known:
        answers.append(None)
    return any(answers) or (None if None in answers else False)


def _recognises(model: Any, known: Fingerprint, is_transformed: bool, rows: Dataset) -> bool | None:
    limit = min(known.limit, hash_limit(rows.n_rows))
    own = _encoded_hashes if known.is_encoded else _hashes_as_in_a_file

    try:
        labelled, has_copies = np.concatenate(rows.gather(partial(own, model, limit))), False
        found = known.is_in(labelled)
        if found is None and len(np.unique(labelled)) < len(labelled):
            has_copies = _are_far_apart(rows.sample.features)
            found = known.is_in(labelled, None, has_copies)
        if found and hasattr(model, "classes_"):
            found = known.is_in(labelled, _unlabelled(partial(own, model), limit, rows), has_copies)
    except InputError:  # The audit says what is wrong with these rows, if anything is.
        return None
    # A step may treat its training rows differently, as a TargetEncoder does.
    may_differ = is_transformed and (known.is_encoded or not rows.sample.texts)
    return None if found is False and may_differ else found


def _fingerprint(model: Any) -> Fingerprint | None:
    if not (isinstance(model, TableEstimator | Wrapper) and model.__sklearn_is_fitted__()):
        return None
    if isinstance(model, TableEstimator):
        return model.schema_.fingerprint
    member = model._any_member()
    return model._fingerprint or (
        _fingerprint(member) if isinstance(member, TableEstimator) else None
    )


def _with_outcomes(rows: Dataset) -> Dataset:
    is_known = is_present(rows.target, "y")
    return rows if is_known.all() else rows.filter(is_known)


def _are_far_apart(features: pl.DataFrame) -> bool:
    """Whether rows seldom differ in just one column, so that those which are alike are copies."""
    if not features.width:
        return False
    some = features[rows_to_search(len(features))]
    keys = [keys_of(some[[name]]) + np.uint64(at) for at, name in enumerate(some.columns)]
    cells = scrambled(np.stack(keys))
    whole, first = np.unique(cells.sum(axis=0), return_index=True)
    return all(twin_share(whole - each[first]) <= MOST_NEAR_MISSES for each in cells)


def _unlabelled(hashes: Callable[[int, Dataset], Hashes], limit: int, rows: Dataset) -> Hashes:
    """Each distinct row's hash without its class."""

    def with_and_without(some: Dataset) -> Hashes:
        bare = replace(some, target=np.zeros(some.n_rows))
        both = np.stack([hashes(NO_LIMIT, each) for each in (some, bare)])
        return both[:, both[1] <= limit]

    labelled, unlabelled = np.hstack(rows.gather(with_and_without))
    return np.asarray(unlabelled[np.unique(labelled, return_index=True)[1]])


def _encoded_hashes(model: Any, limit: int, rows: Dataset) -> Hashes:
    if hasattr(model, "classes_"):
        codes, levels = factorize(rows.target, "y")
        position = {label: at for at, label in enumerate(model.classes_.tolist())}
        targets = np.array([position.get(each, -1) for each in levels])[codes]
    else:
        targets = as_numbers(rows.target, "y")
    with silenced():  # Predicting tells of any lost columns.
        if isinstance(model, Wrapper) and model._fingerprint:
            table = foreign_table(model._read(rows.X))
        else:
            table = Encoded(model.schema_, model.schema_.encode(rows.X, type(model).__name__))
    if table is None or table.matrix.shape[0] != len(targets):
        raise InputError("X is no table of these rows.")
    hashes = table_hashes(table, targets)
    return hashes[hashes <= limit]


def _hashes_as_in_a_file(model: Any, limit: int, rows: Dataset) -> Hashes:
    """A file has texts, where the model has their vectors."""
    features = [
        each
        for each in model.schema_.features
        if not (is_vector(each.name) and each.name.rpartition("[")[0] in rows.texts)
    ]
    features += [Feature(name, "category") for name in rows.texts]
    names = [each.name for each in features]
    if not is_frame(rows.X) and rows.features.width == len(names):  # They go by position.
        by_position = dict(zip(rows.features.columns, names, strict=True))
        rows = replace(rows, features=rows.features.rename(by_position))
    require_columns(rows.features.columns, names)
    return file_hashes(features, limit, rows)
