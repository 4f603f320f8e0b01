"""Other libraries' estimators, through skops, which builds only the types that are trusted."""

from typing import Any

from worstoff.errors import ModelFileError
from worstoff.storage.archive import Reader, Writer

_ROW_KEEPERS = ("_fit_X", "support_vectors_", "X_train_", "X_fit_")


def write_foreign(estimators: list[Any], writer: Writer) -> str:
    for estimator in estimators:
        for part in [estimator, *estimator.get_params().values()]:
            if any(hasattr(part, name) for name in _ROW_KEEPERS):
                raise ModelFileError(
                    f"A fitted {type(part).__name__} holds training rows, which a model file never "
                    f"does. Choose another learner, or pickle the model."
                )
    return writer.add_bytes(_skops().dumps(estimators), "skops")


def read_foreign(name: str, reader: Reader) -> list[Any]:
    skops, content = _skops(), reader.read(name)
    if unknown := sorted(set(skops.get_untrusted_types(data=content)) - set(reader.trusted)):
        raise ModelFileError(
            f"The model's learner is built from types that could run code, or crash, if the file "
            f"was tampered with. If you trust its source, call load(path, trusted={unknown!r})."
        )
    return list(skops.loads(content, trusted=reader.trusted))


def _skops() -> Any:
    try:
        import skops.io
    except ImportError:
        raise ModelFileError(
            "A game over another library's learner is saved and opened with skops. Install "
            "worstoff[skops]."
        ) from None
    return skops.io
