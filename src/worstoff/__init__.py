"""Train and audit models for whoever is worst off."""

import lazy_loader

# The public names are listed in __init__.pyi, and load on first use so that `--help` is quick.
__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
# A star import must neither need an extra nor shadow the user's own `dask` or `torch`.
__all__ = [name for name in _names if name not in ("dask", "torch")]


def __dir__() -> list[str]:
    return __all__
