"""Starts the CUDA PJRT plugin. Installed as `jax_plugins.xla_cuda12` or `xla_cuda13`.

The base wheel's own registration differs from release to release, so it is kept as `_upstream`
and called from here. This module adds the checks before it, and reports a failure in one line.
"""

import ctypes
import importlib
import importlib.util
import logging
import os
import threading

logger = logging.getLogger(__name__)

#: Why the plugin did not start, or None. JAX ignores a plugin's failure, so checks look here.
failure: str | None = None

_CUDA_MAJOR = __name__.rpartition("xla_cuda")[2]
_lock = threading.Lock()
_attempted = False


def initialize() -> None:
    """Registers the `cuda` platform. JAX calls this; further calls do nothing."""
    global _attempted, failure
    with _lock:
        if _attempted:
            return
        _attempted = True
        try:
            _check_wheel_set()
            if _needs_driver():
                _check_driver()
            importlib.import_module(f"{__name__}._upstream").initialize()
        except Exception as error:
            failure = _one_line(error)
            logger.warning("JAX's CUDA %s plugin did not start: %s", _CUDA_MAJOR, failure)
            logger.debug("The plugin's failure in full:", exc_info=True)


def _release_of(package: str) -> str:
    """The version without suffixes, which differ between the wheels of a sound set."""
    return str(importlib.import_module(f"{package}.version")._version)


def _check_wheel_set() -> None:
    release = _release_of(__name__)
    kernels = f"jax_cuda{_CUDA_MAJOR}_plugin"
    if importlib.util.find_spec(kernels) is None:
        raise RuntimeError(f"{kernels} is not installed. Install {kernels}=={release}.")
    for package in ("jaxlib", kernels):
        if (found := _release_of(package)) != release:
            raise RuntimeError(
                f"{package} is {found}, but jax_cuda{_CUDA_MAJOR}_pjrt is {release}. "
                "Install all three wheels from one release."
            )
    # jaxlib takes CUDA 13's kernels if it finds them, whichever PJRT library is loaded.
    if _CUDA_MAJOR == "12" and importlib.util.find_spec("jax_cuda13_plugin"):
        raise RuntimeError(
            "jax_cuda13_plugin is installed too, and JAX prefers it. Keep one CUDA release."
        )


def _needs_driver() -> bool:
    """False when the plugin is wanted only to compile for a GPU, or not at all."""
    import jax

    if os.environ.get("JAX_SKIP_CUDA_CONSTRAINTS_CHECK"):
        return False
    platforms = jax.config.jax_platforms
    return not platforms or any(name.strip() in ("cuda", "gpu") for name in platforms.split(","))


def _check_driver() -> None:
    # Left to the base, a missing driver is reported as a missing CUDA library.
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise RuntimeError(
            f"there is no NVIDIA driver ({error}). Set JAX_PLATFORMS=cpu to silence this."
        ) from None


def _one_line(error: BaseException) -> str:
    text = " ".join(str(error).split()) or type(error).__name__
    return f"{text} ({_one_line(error.__cause__)})" if error.__cause__ else text
