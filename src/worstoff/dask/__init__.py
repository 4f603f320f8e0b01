"""The same fits and audit on a Dask cluster. It needs the extra `worstoff[dask]`."""

import lazy_loader

from worstoff.errors import require_extra

require_extra("distributed", "dask", "Working on a cluster")
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
