"""Registers the XLA FFI kernels that each `targets.json` in or under this folder lists.

Installed as `jaxlib.kernels`, as `jax_cuda12_plugin.kernels` or `jax_cuda13_plugin.kernels`, and
under `jax_plugins` in a wheel of a user's own kernels.
"""

import ctypes
import functools
import importlib.util
import json
import logging
import re
from pathlib import Path

logger = logging.getLogger(__name__)

#: Why some kernels are not registered, or None. JAX goes on without them.
failure: str | None = None

_CUDA_RELEASES = ("cuda12", "cuda13")


@functools.cache
def initialize() -> None:
    """JAX calls this through an entry point; further calls do nothing."""
    global failure
    folder = Path(__file__).parent
    problems = []
    for listing in sorted([*folder.glob("targets.json"), *folder.glob("*/targets.json")]):
        try:
            _register(listing)
        except Exception as error:
            problems.append(str(error))
    if problems:
        failure = " ".join(dict.fromkeys(problems))
        logger.warning("The kernels of %s are not available: %s", __name__, failure)


def _register(listing: Path) -> None:
    from jaxlib.version import __version__ as jaxlib

    targets = json.loads(listing.read_bytes())
    platform, oldest = targets["platform"], targets["oldest_jaxlib"]
    # A handler that is newer than the runtime can stop a whole backend from starting.
    if _release(jaxlib) < _release(oldest):
        raise RuntimeError(f"they need jaxlib {oldest} or later, and this is {jaxlib}.")
    if platform == "CUDA" and not _cuda_release():
        logger.debug("%s has CUDA kernels, but JAX has no CUDA plugin.", __name__)
        return
    if listing.parent.name in _CUDA_RELEASES and listing.parent.name != _cuda_release():
        return  # The wheel has a library for each release.

    import jax.ffi

    library = ctypes.CDLL(str(listing.with_name(targets["library"])))
    handlers = {name: library[symbol] for name, symbol in targets["handlers"].items()}
    # Shared by every copy of this module. A second CUDA handler of one name would be refused
    # only when the plugin loads, and take the plugin down with it.
    owners = vars(jax.ffi).setdefault("_jaxwright_owners", {})
    clashes = []
    for name, handler in handlers.items():
        if (owner := owners.setdefault((platform, name), __name__)) == __name__:
            # For CUDA, jaxlib holds the target back until that platform's plugin has loaded.
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform)
        else:
            clashes.append(f"{owner} has registered {name} already.")
    if clashes:
        raise RuntimeError(" ".join(clashes))


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", version)[:3]]


def _cuda_release() -> str | None:
    """That of JAX's plugin. Of two plugins, the older one needs the older driver."""
    releases = _CUDA_RELEASES if importlib.util.find_spec("jax_plugins") else ()
    return next((n for n in releases if importlib.util.find_spec(f"jax_plugins.xla_{n}")), None)
