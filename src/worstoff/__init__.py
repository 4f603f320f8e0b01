"""Train and audit models for whoever is worst off."""

import lazy_loader

# The public names are listed in __init__.pyi, and load on first use so that `--help` is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
