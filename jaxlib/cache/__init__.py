"""JAX's persistent compilation cache, with a key that is never stale and a store that mends itself.

JAX's key holds jaxlib's version string but not its code, so a rebuilt compiler with the same
version would be served the old compiler's executables. Its store keeps a damaged entry for ever.

The package is `jaxlib.cache` in our jaxlib, and `jax_cache` beside a stock one.
"""

import logging
import os

from ._libraries import native_identity

__all__ = ["initialize", "native_identity"]

logger = logging.getLogger(__name__)

_ACTIVE = "_jaxlib_cache_package"


def initialize() -> None:
    """JAX calls this through an entry point before its first compile."""
    mode = os.environ.get("JAXLIB_CACHE", "")
    if mode == "stock":
        return
    import jax

    # Noted on JAX itself, where the other copy of this package looks too.
    if hasattr(jax, _ACTIVE):
        return
    setattr(jax, _ACTIVE, __name__)
    if mode:
        logger.warning("JAXLIB_CACHE=%s means nothing; its one value is 'stock'.", mode)
    try:
        from . import _jax_adapter

        _jax_adapter.install()
    except (ImportError, LookupError) as error:
        logger.warning("%s does not know this JAX, and leaves its cache alone: %s", __name__, error)
