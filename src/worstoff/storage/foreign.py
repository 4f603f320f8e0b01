"""Other libraries' estimators, through skops, which builds only the types that are trusted."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from worstoff.errors import ModelFileError
from worstoff.models.refitting import contents
from worstoff.storage.archive import Reader, Writer, require, typed

_TREE = "sklearn.tree._tree.Tree"
_ROW_KEEPERS = ("_fit_X", "support_vectors_", "X_train_", "X_fit_", "component_indices_")
_FEWEST_TELLING_ROWS = 50


def write_foreign(estimators: list[Any], n_rows: int, writer: Writer) -> str:
    """`n_rows` were fitted. An array of that length, unless it is very short, is about them."""
    for part in contents(estimators):
        attributes = vars(part) if isinstance(part, BaseEstimator) else {}
        lengths = [np.shape(each)[:1] for each in attributes.values() if hasattr(each, "shape")]
        is_telling = n_rows >= _FEWEST_TELLING_ROWS and n_rows != attributes.get("n_features_in_")
        if (is_telling and (n_rows,) in lengths) or any(
            name in attributes for name in _ROW_KEEPERS
        ):
            raise ModelFileError(
                f"A fitted {type(part).__name__} holds training rows, or a value for each, which a "
                f"model file never does. Choose another learner, or pickle the model."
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
    checked = set()
    for part in contents(estimators):
        # Whoever checks the width of X must agree with every tree inside it.
        if isinstance(part, BaseEstimator) and {"estimators_", "tree_"} & vars(part).keys():
            for tree in filter(_is_tree, contents(part)):
                _check_tree(tree, part.n_features_in_)
                checked.add(id(tree))
    require(checked >= set(map(id, filter(_is_tree, contents(estimators)))), "a tree is astray")
    return estimators


def _check_tree(tree: Any, n_features: int) -> None:
    """scikit-learn follows a tree's indices without looking at them."""
    require(0 < tree.node_count == tree.capacity, "a tree is misshapen")
    splits = np.flatnonzero(tree.children_left != -1)
    for children in tree.children_left[splits], tree.children_right[splits]:
        require(((splits < children) & (children < tree.node_count)).all(), "a tree is misshapen")
    features = tree.feature[splits]
    require(((features >= 0) & (features < n_features)).all(), "a tree splits on no feature")


def _is_tree(value: Any) -> bool:
    return f"{type(value).__module__}.{type(value).__name__}" == _TREE


def _skops() -> Any:
    try:
        import skops.io
    except ImportError:
        raise ModelFileError(
            "A model that wraps another library's learner is saved and opened with skops. Install "
            "worstoff[skops]."
        ) from None
    return skops.io
