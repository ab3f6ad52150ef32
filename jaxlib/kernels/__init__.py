"""Registers the XLA FFI kernels in this folder, as `targets.json` lists them.

Installed as `jaxlib.kernels` for the CPU, and as `jax_cuda12_plugin.kernels` or
`jax_cuda13_plugin.kernels` for CUDA.
"""

import ctypes
import functools
import importlib
import json
import logging
from pathlib import Path

logger = logging.getLogger(__name__)


@functools.cache
def initialize() -> None:
    """JAX calls this through an entry point; further calls do nothing."""
    import jax.ffi

    # A handler that the runtime refuses can stop a whole backend from starting.
    ours, jaxlib = (
        importlib.import_module(f"{package}.version")._version
        for package in (__name__.partition(".")[0], "jaxlib")
    )
    if ours != jaxlib:
        logger.info("%s is for jaxlib %s, not %s, and is left unused.", __name__, ours, jaxlib)
        return

    folder = Path(__file__).parent
    try:
        targets = json.loads((folder / "targets.json").read_bytes())
        library = ctypes.CDLL(str(folder / targets["library"]))
        handlers = {name: library[symbol] for name, symbol in targets["handlers"].items()}
    except (AttributeError, OSError, ValueError) as error:
        logger.warning("The kernels of %s did not load: %s", __name__, error)
        return
    for name, handler in handlers.items():
        # For CUDA, jaxlib holds the target back until that platform's plugin has loaded.
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), targets["platform"])
