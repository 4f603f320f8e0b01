"""Other libraries' estimators, through skops, which builds only the types that are trusted."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from worstoff.errors import ModelFileError
from worstoff.storage.archive import Reader, Writer, require, typed

_TREE = "sklearn.tree._tree.Tree"
_ROW_KEEPERS = ("_fit_X", "support_vectors_", "X_train_", "X_fit_")


def write_foreign(estimators: list[Any], writer: Writer) -> str:
    for part, _ in _parts(estimators, math.inf):
        if any(name in getattr(part, "__dict__", ()) for name in _ROW_KEEPERS):
            raise ModelFileError(
                f"A fitted {type(part).__name__} holds training rows, which a model file never "
                f"does. Choose another learner, or pickle the model."
            )
    return writer.add_bytes(_skops().dumps(estimators), "skops")


def read_foreign(name: str, reader: Reader) -> list[Any]:
    skops, content, trusted = _skops(), reader.read(name), [_TREE, *reader.trusted]
    if unknown := sorted(set(skops.get_untrusted_types(data=content)) - set(trusted)):
        raise ModelFileError(
            f"The model's learner is built from types that could run code, or crash, if the file "
            f"was tampered with. If you trust its source, call load(path, trusted={unknown!r})."
        )
    estimators = typed(skops.loads(content, trusted=trusted), list)
    for part, n_features in _parts(estimators, math.inf):
        if f"{type(part).__module__}.{type(part).__name__}" == _TREE:
            _check_tree(part, n_features)
    return estimators


def _check_tree(tree: Any, n_features: float) -> None:
    """scikit-learn follows a tree's indices without looking at them."""
    require(0 < tree.node_count == tree.capacity and n_features < math.inf, "a tree is misshapen")
    splits = np.flatnonzero(tree.children_left != -1)
    for children in tree.children_left[splits], tree.children_right[splits]:
        require(((splits < children) & (children < tree.node_count)).all(), "a tree is misshapen")
    features = tree.feature[splits]
    require(((features >= 0) & (features < n_features)).all(), "a tree splits on no feature")


def _parts(value: Any, n_features: float) -> Iterator[tuple[Any, float]]:
    """Everything inside, each with the fewest features that an estimator around it accepts."""
    yield value, n_features
    inside: Any = ()
    if isinstance(value, BaseEstimator):
        inside = vars(value).values()
        if "estimators_" in vars(value) or "tree_" in vars(value):
            n_features = min(n_features, vars(value).get("n_features_in_", math.inf))
    elif isinstance(value, dict):
        inside = value.values()
    elif isinstance(value, list | tuple):
        inside = value
    elif isinstance(value, np.ndarray) and value.dtype == object:
        inside = value.flat
    for each in inside:
        yield from _parts(each, n_features)


def _skops() -> Any:
    try:
        import skops.io
    except ImportError:
        raise ModelFileError(
            "A game over another library's learner is saved and opened with skops. Install "
            "worstoff[skops]."
        ) from None
    return skops.io
