"""Ties JAX's persistent compilation cache to the native code that compiled each entry.

JAX's key holds jaxlib's version string but not its code, so a rebuilt compiler with the same
version would be served the old compiler's executables.
"""

import functools
import hashlib
import logging
import os

from . import _jax_adapter
from ._libraries import native_identity

__all__ = ["initialize", "native_identity"]

logger = logging.getLogger(__name__)


@functools.cache
def initialize() -> None:
    """JAX calls this through an entry point before its first compile."""
    if os.environ.get("JAXLIB_CACHE") == "stock":
        return
    if not _jax_adapter.extend_cache_key(_with_native_identity):
        logger.warning("jaxlib.cache does not know this JAX, and leaves its cache key as it is.")


def _with_native_identity(key: str, platform: str) -> str:
    identity = native_identity(platform)
    logger.debug("Native libraries for %s: %s", platform, identity)
    # Keys become file names, and people look for the program's name at the front.
    program, separator, _ = key.rpartition("-")
    return program + separator + hashlib.sha256(f"{key}\0{identity}".encode()).hexdigest()
