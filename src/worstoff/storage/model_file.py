"""`save` and `load`."""

import os
import zipfile
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from worstoff.errors import MissingExtraError, ModelFileError
from worstoff.files import PathLike
from worstoff.storage.archive import Reader, Writer, require, typed
from worstoff.storage.common import read_fingerprint
from worstoff.storage.estimators import read_model, write_model
from worstoff.storage.text import is_text_pipeline, read_text_pipeline, write_text_pipeline
from worstoff.storage.values import from_json, to_json

FORMAT = "worstoff model"
FORMAT_VERSION = 2


def save(
    model: Any,
    path: PathLike,
    *,
    notes: Mapping[str, Any] | None = None,
    allow_training_data: bool = False,
) -> None:
    """Write a fitted model to one file, which holds no code and no training rows.

    A file already at `path` is replaced only once the new one is whole. `notes` are small values
    for `worstoff.storage.load_with_notes`; the command line keeps the positive label there.

    Another library's step that holds single rows' names or values is refused, unless you
    `allow_training_data`. Guard such a file as you do the data.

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
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    writer = Writer(allow_training_data)
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": version("worstoff"),
        **(write_text_pipeline if is_text_pipeline(model) else write_model)(model, writer),
        "notes": to_json(dict(notes or {}), "the notes"),
    }
    writer.write(manifest, path)


def load(path: PathLike, *, trusted: Sequence[str] = (), module: Any = None) -> Any:
    """Open a model that `save` or `worstoff fit` wrote. No code in the file is run.

    Parameters
    ----------
    path : path
    trusted : list of str
        For a game over another library's learner: types that skops may build besides those that it
        knows to be safe. The error names any that are needed.
    module : torch.nn.Module or function, optional
        For a `RobustNetClassifier` that was given a module: one of the same architecture. The file
        holds its weights.

    Raises
    ------
    ModelFileError
        If the file is damaged, is not a model, or comes from a newer release.

    Examples
    --------
    See `save`.
    """
    return load_with_notes(path, trusted, module)[0]


def load_with_notes(
    path: PathLike, trusted: Sequence[str] = (), module: Any = None
) -> tuple[Any, dict[str, Any]]:
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(Reader(archive, list(trusted), module))
        except (ModelFileError, MissingExtraError):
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
    notes = typed(from_json(manifest["notes"]), dict)
    is_text = manifest["model"] == "Pipeline"
    model = (
        read_text_pipeline(manifest["state"], reader) if is_text else read_model(manifest, reader)
    )
    if noted := read_fingerprint(notes):  # Where earlier releases of `worstoff fit` put it.
        (model[-1] if is_text else model).schema_.remember(noted)
    return model, notes
