"""All that this package knows of JAX's private modules."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def extend_cache_key(extend: Callable[[str, str], str]) -> bool:
    """Passes every key, with its backend's platform, through `extend`. False if JAX has changed.

    This wraps `get` and not `custom_hook`, which is the user's to replace.
    """
    try:
        from jax._src import cache_key

        stock_get = cache_key.get
        signature = inspect.signature(stock_get)
    except (AttributeError, ImportError):
        return False
    if "backend" not in signature.parameters:
        return False

    @functools.wraps(stock_get)
    def get(*args: Any, **kwargs: Any) -> str:
        backend = signature.bind(*args, **kwargs).arguments["backend"]
        return extend(stock_get(*args, **kwargs), backend.platform)

    cache_key.get = get
    return True
