"""The fingerprint that a fit takes of its rows, so that an audit can recognise them.

The rows are hashed as the fit has encoded them, which costs far less than reading them again.
"""

from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from worstoff.data.columns import is_frame
from worstoff.data.containers import as_array
from worstoff.data.features import Encoded, read_arrays
from worstoff.data.hashing import Hashes, table_hashes, text_hashes
from worstoff.data.overlap import ENOUGH_HASHES, Fingerprint, hash_limit
from worstoff.errors import InputError, holding, silenced
from worstoff.models.task import Task

_IS_INNER_FIT = ContextVar("is_inner_fit", default=False)


def inner_fits() -> AbstractContextManager[bool]:
    """Within this, no fit keeps a fingerprint. Nobody audits a fold, or one member of a game."""
    return holding(_IS_INNER_FIT, True)


def with_fingerprint(table: Encoded, task: Task) -> Encoded:
    """`table` has the task's rows. Whatever is fitted to it shares the schema, and so knows it."""
    if _IS_INNER_FIT.get():
        return table
    known = _fingerprint(table, task)
    if (earlier := table.schema.fingerprint) and earlier != known:  # A warm start on other rows.
        known = replace(known, is_partial=True)
    return Encoded(replace(table.schema, fingerprint=known), table.matrix)


def foreign_fingerprint(X: Any, task: Task) -> Fingerprint | None:
    """Of the task's rows, as another library's learner gets them. Ours get them `Encoded`."""
    table = None if _IS_INNER_FIT.get() or isinstance(X, Encoded) else foreign_table(X)
    return None if table is None else _fingerprint(table, task)


def foreign_table(X: Any) -> Encoded | None:
    """No schema is kept, so a category stands as the hash of its text. None if X is no table."""
    try:
        if not (is_frame(X) or sparse.issparse(X)) and (X := as_array(X)).ndim == 1:
            X = X[:, None]
        with silenced():
            schema, matrix = read_arrays(X)
    except InputError:
        return None
    for at in schema.categorical:
        matrix[:, at] = text_hashes(schema.features[at].categories)[matrix[:, at].astype(np.intp)]
    return Encoded(replace(schema, named=False), matrix)


def _fingerprint(table: Encoded, task: Task) -> Fingerprint:
    limit = hash_limit(int(task.sample.total_rows), ENOUGH_HASHES)
    own = table_hashes(table, task.targets)
    hashes: Hashes = task.sample.comm.combine(own.compress(own <= limit), np.concatenate)
    return Fingerprint.of(hashes, hashes, limit, has_repeats=False, is_encoded=True)
