"""Robust losses, attacks and networks for PyTorch. It needs the extra `worstoff[torch]`."""

import lazy_loader

from worstoff.errors import require_extra

require_extra("torch", "torch", "Training or opening a network")
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
