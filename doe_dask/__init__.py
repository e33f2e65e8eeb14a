"""Dispute Outcome Expectations scores, computed with Dask."""

import lazy_loader

# The names in __init__.pyi load on first use, so that `doe --help` loads no numerical library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
