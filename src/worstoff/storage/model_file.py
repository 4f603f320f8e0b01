"""`save` and `load`."""

import os
import zipfile
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from worstoff.errors import ModelFileError, listed
from worstoff.files import PathLike
from worstoff.models.boosting.classifier import RobustBoostingClassifier
from worstoff.models.boosting.regressor import RobustBoostingRegressor
from worstoff.storage import boosting
from worstoff.storage.archive import Reader, Writer, require, typed
from worstoff.storage.values import from_json, to_json

FORMAT = "worstoff model"
FORMAT_VERSION = 1

# A file chooses its model from this table, and can name nothing else.
_MODELS = {
    "RobustBoostingClassifier": (RobustBoostingClassifier, boosting),
    "RobustBoostingRegressor": (RobustBoostingRegressor, boosting),
}


def save(model: Any, path: PathLike, *, notes: Mapping[str, Any] | None = None) -> None:
    """Write a fitted model to one file, which holds no code and no training rows.

    A file already at `path` is replaced only once the new one is whole. `notes` are small values
    for `worstoff.storage.load_with_notes`; the command line keeps the positive label there.

    Examples
    --------
    >>> import tempfile, worstoff as wo
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = wo.RobustBoostingClassifier().fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     wo.save(model, f"{folder}/iris.model")
    ...     wo.load(f"{folder}/iris.model").predict(X[:2])
    array([0, 0])
    """
    name = type(model).__name__
    kind, codec = _MODELS.get(name, (None, boosting))
    if type(model) is not kind:
        raise ModelFileError(f"A {name} cannot be saved. A model file holds {listed(_MODELS)}.")
    check_is_fitted(model)
    writer = Writer()
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": version("worstoff"),
        "model": name,
        "options": to_json(model.get_params(deep=False), "the options"),
        "state": codec.write_state(model, writer),
        "notes": to_json(dict(notes or {}), "the notes"),
    }
    writer.write(manifest, path)


def load(path: PathLike) -> Any:
    """Open a model that `save` or `worstoff fit` wrote. No code in the file is run.

    Raises
    ------
    ModelFileError
        If the file is damaged, is not a model, or comes from a newer release.

    Examples
    --------
    See `save`.
    """
    return load_with_notes(path)[0]


def load_with_notes(path: PathLike) -> tuple[Any, dict[str, Any]]:
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(Reader(archive))
        except ModelFileError:
            raise
        except Exception as error:  # Damage can surface as any error of zip, zlib, JSON or ours.
            flaw = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ModelFileError(
                f"{os.fspath(path)} is not a worstoff model, or is damaged ({flaw})."
            ) from error


def _read(reader: Reader) -> tuple[Any, dict[str, Any]]:
    manifest = reader.manifest
    require(manifest["format"] == FORMAT, "it is in another format")
    found = typed(manifest["format_version"], int)
    if found > FORMAT_VERSION:
        raise ModelFileError(
            f"The model file has format version {found}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade worstoff."
        )
    require(found >= 1, "its format version is unknown")
    kind, codec = _MODELS[manifest["model"]]
    model = kind(**from_json(manifest["options"]))
    codec.read_state(model, manifest["state"], reader)
    return model, typed(from_json(manifest["notes"]), dict)
