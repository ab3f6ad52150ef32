"""JAX's persistent compilation cache, with a key that covers the compiler's native code.

JAX's key holds jaxlib's version string but not its code, so a rebuilt compiler with the same
version would be served the old compiler's executables. Ours also holds the contents of jaxlib's
libraries, of the plugin's, and of the CUDA tools. JAX's store keeps a damaged entry for ever. Ours
has the same layout, and replaces one.

The package is `jaxlib.cache` in our jaxlib, and `jax_cache` beside a stock one.
"""

import importlib
import importlib.util
import logging
import os

from ._libraries import native_identity

__all__ = ["initialize", "native_identity"]

logger = logging.getLogger(__name__)

_ACTIVE = "_jaxlib_cache_package"
_BUNDLED = "jaxlib.cache"


def initialize() -> None:
    """JAX calls this through an entry point before its first compile."""
    mode = os.environ.get("JAXLIB_CACHE", "")
    if mode == "stock":
        return
    # JAX starts plugins in no fixed order, and two versions of this package may differ in keys.
    try:
        if __name__ != _BUNDLED and importlib.util.find_spec(_BUNDLED):
            importlib.import_module(_BUNDLED).initialize()
        import jax

        # Noted on JAX itself, where the other copy of this package looks too.
        if hasattr(jax, _ACTIVE):
            return
        setattr(jax, _ACTIVE, __name__)
        if mode:
            logger.warning("JAXLIB_CACHE=%s means nothing; its one value is 'stock'.", mode)
        from . import _jax_adapter

        _jax_adapter.install()
    except Exception as error:
        message = "%s is off, because it does not know this JAX: %s. JAX's own cache is used."
        logger.warning(message, __name__, error)
